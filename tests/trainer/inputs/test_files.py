import pytest

from layers.errors import InputError
from trainer.inputs.files import process_files


def test_results_keep_the_order_of_the_files():
    assert process_files(str, range(100)) == [str(number) for number in range(100)]


def test_the_first_unusable_files_are_named_once_each_and_the_rest_are_counted():
    def refuse(row):
        raise InputError("broken", fix="replace it", place=f"frame:{row}")

    with pytest.raises(InputError) as caught:
        process_files(refuse, [8, 8, *range(9, 16)], noun="clips", source="frame")
    *named, rest = caught.value.mistakes
    assert [each.place for each in named] == [f"frame:{row}" for row in range(8, 13)]
    assert (rest.place, rest.problem) == ("frame", "3 more of the clips cannot be used")
