from guided.extraction.spans import Wanted, locate


def test_equal_items_get_different_occurrences_in_order():
    wanted = [Wanted((0,), "tea"), Wanted((1,), "tea"), Wanted((2,), "milk")]
    assert locate("Tea, steam and tea", wanted) == [(0, 3), (15, 18), None]
