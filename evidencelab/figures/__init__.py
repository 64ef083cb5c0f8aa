"""A renderer-independent figure model, its builders and its file output."""
