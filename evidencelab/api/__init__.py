"""The functions of `el.*`, and the objects that they return."""
