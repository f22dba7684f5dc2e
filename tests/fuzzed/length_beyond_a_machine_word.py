"""A length that varies is still checked against what C can hold."""

OPTIONS = {"dynamic": True}


class Sized:
    def __init__(self, count):
        self.count = count

    def __len__(self):
        return self.count


def of_a_range(count):
    return len(range(count))


def of_an_object(count):
    return len(Sized(count))


for main in (of_a_range, of_an_object):
    for count in (5, 6, 2**63 - 1, 2**63, 7):
        check(main, count)
