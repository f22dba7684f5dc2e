"""Descriptors, slots, instance dicts, classes and modules, against eager."""

import copy
import types

from harness.stages import attempt, staged


@staged()
def test_precedence_of_descriptors():
    class Getter:
        def __get__(self, instance, owner=None):
            return "getter", instance is None

    class Data(Getter):
        def __set__(self, instance, value):
            vars(instance)["seen"] = value

    class SetterOnly:
        def __set__(self, instance, value):
            raise AttributeError("no")

    class Deleter(Getter):
        def __delete__(self, instance):
            instance.deleted = True

    class Owner:
        plain, data, setter, deleter = Getter(), Data(), SetterOnly(), Deleter()

    owner = Owner()
    vars(owner).update(plain=1, data=2, setter=3, deleter=4)

    def use():
        owner.data = 5
        del owner.deleter
        read = owner.plain, owner.data, owner.setter, owner.deleter, Owner.plain
        return read, attempt(setattr, owner, "deleter", 1), attempt(delattr, owner, "data"), dict(vars(owner))

    return use


@staged()
def test_attribute_hooks():
    log = []

    class Hooked:
        @property
        def broken(self):
            return self.inner.missing

        def __getattribute__(self, name):
            log.append(name)
            return object.__getattribute__(self, name)

        def __getattr__(self, name):
            if name == "absent":
                raise AttributeError("gone")
            return name

        def __delattr__(self, name):
            log.append(("del", name))

    hooked = Hooked()

    def use():
        del hooked.anything
        return hooked.broken, hasattr(hooked, "absent"), getattr(hooked, "absent", 1), isinstance(hooked, int), log[:]

    return use


@staged()
def test_properties():
    class Base:
        @property
        def size(self):
            """The size."""
            return self._size

        @size.setter
        def size(self, value):
            self._size = value

        fixed = property(lambda self: 1, doc="Fixed.")

    class Lazy(property):
        pass

    def other(self):
        """Another."""

    base = Base()

    def use():
        base.size = 2
        errors = attempt(delattr, base, "size"), attempt(setattr, base, "fixed", 2), attempt(lambda: Base().size)
        docs = Base.size.__doc__, Base.size.setter(other).__doc__, Base.fixed.getter(other).__doc__, Lazy(other).__doc__
        return base.size, errors, docs, Base.size.fset, attempt(property().__get__, base)

    return use


@staged()
def test_slots():
    class Base:
        __slots__ = ("a", "__hidden")

    class Leaf(Base):
        __slots__ = ("a", "__dict__")

    leaf = Leaf()
    Base.a.__set__(leaf, "base")
    leaf.a = leaf
    leaf.extra = 1

    def use():
        base = Base()
        base._Base__hidden = 1
        errors = (
            attempt(getattr, base, "a"),
            attempt(delattr, base, "a"),
            attempt(setattr, base, "b", 1),
            attempt(vars, base),
        )
        return (
            leaf.a is leaf,
            Base.a.__get__(leaf),
            vars(leaf),
            errors,
            attempt(Leaf.a.__get__, base),
            copy.copy(base)._Base__hidden,
        )

    return use


@staged()
def test_assigning_the_class():
    class Egg:
        def grow(self):
            self.__class__ = Hen

    class Hen:
        def grow(self):
            self.__class__ = Egg

    one = Egg()
    one.grow()

    def use():
        one.grow()
        return (
            type(one),
            isinstance(one, Egg),
            attempt(setattr, one, "__class__", 1),
            attempt(setattr, one, "__class__", int),
        )

    return use


@staged()
def test_assigning_the_class_among_slots():
    class Cold:
        __slots__ = ("degrees",)

    class Warm(Cold):
        __slots__ = ()

    water = Cold()
    water.degrees = 3

    def use():
        water.__class__ = Warm if type(water) is Cold else Cold
        return type(water), water.degrees

    return use


@staged()
def test_shared_and_replaced_dicts():
    class Borg:
        state = {}

        def __init__(self):
            self.__dict__ = self.state

    class Plain:
        pass

    a, b, plain = Borg(), Borg(), Plain()
    plain.x = 1
    first = vars(plain)
    plain.__dict__ = {"x": 2}

    def use():
        a.count = getattr(b, "count", 0) + 1
        first["x"] += 10
        return b.count, dict(Borg.state), plain.x, dict(first), vars(a) is vars(b), attempt(setattr, a, "__dict__", 1)

    return use


@staged()
def test_a_dict_that_is_its_own_dict():
    class Attrs(dict):
        def __init__(self, **items):
            super().__init__(**items)
            self.__dict__ = self

    attrs = Attrs(a=1)

    def use():
        attrs.a += 1
        attrs["b"] = attrs.a
        return attrs.b, list(attrs.items()), vars(attrs) is attrs

    return use


@staged()
def test_deleting_the_dict():
    class Plain:
        pass

    plain = Plain()

    def use():
        plain.x = 1
        old = vars(plain)
        del plain.__dict__
        return old, hasattr(plain, "x")

    return use


@staged()
def test_errors_name_what_is_missing():
    def caught(action):
        try:
            action()
        except (AttributeError, NameError) as error:
            return error.name, getattr(error, "obj", None), str(error)

    module = types.ModuleType("made")
    return lambda: (
        caught(lambda: (1).x),
        caught(lambda: int.x),
        caught(lambda: module.x)[::2],
        caught(lambda: undefined),
    )  # noqa: F821


@staged()
def test_modules():
    class Lazy(types.ModuleType):
        @property
        def computed(self):
            raise AttributeError("not here")

    module = Lazy("lazy", "Text.")
    module.__getattr__ = lambda name: name.upper()
    module.real = 1

    def use():
        module.real += 1
        return module.real, module.other, module.computed, module.__doc__, dir(types.ModuleType("empty"))

    return use


@staged()
def test_an_object_that_claims_another_class():
    class Real:
        def name(self):
            return "real"

    class Child(Real):
        pass

    class Proxy:
        __class__ = Child

    proxy = Proxy()
    return lambda: (isinstance(proxy, Real), type(proxy), super(Child, proxy).name(), isinstance(proxy, Proxy | None))


@staged()
def test_a_hook_that_is_a_descriptor_is_bound_only_when_needed():
    log = []

    class Lazy:
        @property
        def __getattr__(self):
            log.append("bound")
            return str.upper

        @property
        def there(self):
            return 1

        @property
        def gone(self):
            raise AttributeError

    lazy = Lazy()
    return lambda: (lazy.there, list(log), lazy.gone, lazy.missing, list(log))
