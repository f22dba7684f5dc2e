"""Some Pythons take `reverse` as a C int."""


def main(flag):
    return sorted([1, 2], reverse=flag)


for flag in (2**31 - 1, 2**31, -(2**31) - 1, 2**70):
    check(main, flag)
