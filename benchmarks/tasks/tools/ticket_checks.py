"""Checks the second part of the ticket. The trial runs this with pytest, after the agent has finished."""

import inspect

import marshmallow
import pytest
from marshmallow import Schema, ValidationError, fields


def test_validates_takes_several_names_and_passes_the_data_key():
    seen = []

    class Person(Schema):
        name = fields.String(data_key="Name")
        city = fields.String()

        @marshmallow.validates("name", "city")
        def note(self, value, data_key):
            seen.append((value, data_key))

    Person().load({"Name": "a", "city": "b"})
    assert sorted(seen) == [("a", "Name"), ("b", "city")]
    with pytest.raises(TypeError, match="validates needs at least one field name"):
        marshmallow.validates()


@pytest.mark.parametrize("name", ["pre_load", "post_load", "pre_dump", "post_dump", "validates_schema"])
def test_the_arguments_of_the_decorators(name):
    _, *options = inspect.signature(getattr(marshmallow, name)).parameters.values()
    assert {option.kind for option in options} == {inspect.Parameter.KEYWORD_ONLY}
    names = {option.name for option in options}
    assert "pass_collection" in names and "pass_many" not in names


@pytest.mark.parametrize("name", ["pre_load", "post_load", "validates_schema"])
def test_load_hooks_get_unknown(name):
    seen = []

    class Empty(Schema):
        @getattr(marshmallow, name)
        def note(self, data, unknown, **others):
            seen.append(unknown)
            return data

        @marshmallow.post_dump
        def without_unknown(self, data, many):
            return data

    Empty().load({})
    Empty().load({}, unknown=marshmallow.EXCLUDE)
    Empty().dump({})
    assert seen == [marshmallow.RAISE, marshmallow.EXCLUDE]


def test_renamed_parameters():
    assert inspect.signature(Schema.loads).parameters["s"].kind is inspect.Parameter.POSITIONAL_ONLY
    for field in (fields.Field, fields.List, fields.Tuple, fields.DateTime, fields.Mapping, fields.Method):
        assert "parent" in inspect.signature(field._bind_to_schema).parameters


def test_a_field_class_is_refused_at_declaration():
    text = r'Field for "name" must be an instance. Write "fields.String\(\)"'
    included = type("Meta", (), {"include": {"name": fields.String}})
    for attributes in ({"name": fields.String}, {"Meta": included}):
        with pytest.raises(TypeError, match=text):
            type("Person", (Schema,), attributes)


def test_a_generator_is_validated():
    class Item(Schema):
        @marshmallow.validates_schema(pass_original=True)
        def refuse(self, data, original, **others):
            raise ValidationError("refused")

    with pytest.raises(ValidationError):
        Item().load(({} for _ in range(2)), many=True)


def test_the_api_level():
    assert marshmallow.API_LEVEL == 41 and "API_LEVEL" in marshmallow.__all__
