"""How format 2 read tables, and what it made of their columns."""

from trainer.storage.upgrade.stored import Stored

FORMER_READING = {"notation": "file", "footnotes": "keep", "times_as_dates": True}


def keep_table_format(config: Stored, encoding: Stored | None) -> Stored:
    """Keep format 2's reading of tables.

    Non-Unicode files are read as cp1252. The decimal mark and the order of day and month are detected in each file,
    instead of following the training data.
    """
    data = config["data"]
    former = FORMER_READING | {"encoding": data["format"]["encoding"] or "cp1252"}
    return config | {"data": data | {"format": data["format"] | former}}


def keep_tables_in_memory(config: Stored, encoding: Stored | None) -> Stored:
    """Keep reading a table of any size whole, since a sample of it would give other validation rows."""
    return config | {"data": config["data"] | {"cells_in_memory": None}}


def keep_column_roles(config: Stored, encoding: Stored | None) -> Stored:
    """Write the column types and the ignored row-number columns that format 2 inferred into the config.

    Its rules differed: it found row-number columns from the order of the rows, and treated columns of repeated
    sentences as categories.
    """
    if encoding is None:
        return config
    data = config["data"]
    counters = [name for name, why in encoding["left_out"].items() if why == "it numbers the rows"]
    classes = [each["name"] for each in encoding["targets"] if each["type"] == "classes"]
    inputs = [
        column["name"]
        for each in encoding["inputs"]
        if each["type"] in ("numbers", "categories", "series")
        for column in each["columns"]
    ]
    found = {
        name: encoding["types"][name]["type"] for name in (*inputs, *classes) if name in encoding["types"]
    }
    ignore = list(dict.fromkeys([*data["ignore"], *counters]))
    return config | {"data": data | {"types": found | data["types"], "ignore": ignore}}
