"""Stored and published keys must outlive any rename. A new key is appended to stored_keys.json."""

import ast
import inspect
import json
import pkgutil
from importlib import import_module
from pathlib import Path
from typing import get_args, get_type_hints

import msgspec

import evidencelab.study
from evidencelab.figures.builders.registry import FIGURES
from evidencelab.history.table_format import TableDescription
from evidencelab.reports.tables.registry import TABLES
from evidencelab.study.result import Result
from evidencelab.study.run import Analysis

EXPECTED = json.loads(Path(__file__).with_name("stored_keys.json").read_text())


def list_analyses():
    modules = pkgutil.walk_packages(evidencelab.study.__path__, "evidencelab.study.")
    members = [value for module in modules for value in vars(import_module(module.name)).values()]
    return {attribute.key: attribute for attribute in members if isinstance(attribute, Analysis)}


def collect_records():
    """Map the key path at which each stored record type first occurs to that type."""
    records = {}

    def visit_type(annotation, path):
        if isinstance(annotation, msgspec.StructMeta) and annotation not in records.values():
            records[path] = annotation
            for field in msgspec.structs.fields(annotation):
                visit_type(field.type, f"{path}.{field.encode_name}")
        for argument in get_args(annotation):
            visit_type(argument, path)

    visit_type(Result, "result")
    visit_type(TableDescription, "description")
    for key, analysis in sorted(list_analyses().items()):
        for index, annotation in enumerate(get_type_hints(analysis.compute).values()):
            visit_type(annotation, f"{key}[{index}]")
    return records


def describe_keys():
    records = collect_records()
    return {
        "fields": {
            path: list(record_type.__struct_encode_fields__)
            for path, record_type in records.items()
        },
        "analyses": sorted(list_analyses()),
        "figures": list(FIGURES),
        "tables": list(TABLES),
    }


def test_fields_analyses_figures_and_tables_keep_their_keys_and_order():
    assert describe_keys() == EXPECTED


def test_every_stored_field_has_an_explicit_key():
    for record_type in collect_records().values():
        for node in ast.parse(inspect.getsource(record_type)).body[0].body:
            if isinstance(node, ast.AnnAssign):
                keywords = [keyword.arg for keyword in getattr(node.value, "keywords", [])]
                assert "name" in keywords, f"{record_type.__name__}.{node.target.id}"
