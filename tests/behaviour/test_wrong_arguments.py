"""Each operation on each of many values, most of them wrong for it, gives this Python's own result or message."""

# ruff: noqa: F401 (the tables use these modules)
import collections
import copy
import functools
import itertools
import math
import operator
import re
import types
import weakref

import pytest

import vartrack
from harness import CountingBackend

pytestmark = pytest.mark.filterwarnings("ignore")

EXPRESSIONS = """
len(p) ; iter(p) is None ; next(p) ; list(p) ; reversed(p) is None ; hash(p) is None ; bool(p) ; not p ; -p ; ~p
abs(p) ; int(p) ; float(p) ; str(p) ; repr(p) ; format(p,'3') ; f'{p}' ; round(p) ; sum(p) ; sum([1],p) ; max(p)
min(p,key=abs) ; sorted(p) ; dict(p) ; dict([p]) ; set(p) ; frozenset(p) ; {p} ; {p:1} ; {*p} ; {**p} ; [*p]
(*p,) ; fn(*p) ; fn(**p) ; fn(1,*p,**p) ; fn(1,b=1,**p) ; p() ; p(1,2,3) ; p(1,ce=1) ; p(1,a=1) ; p.zz ; p.k
vars(p) is None ; range(p) ; range(0,1,p) ; [1][p] ; (1,)[p] ; 'a'[p] ; range(2)[p] ; dq([1])[p] ; [1][p:]
{}[p] ; OD()[p] ; {}.get(p) ; {}.pop(p) ; {1:1}.pop(p) ; OD(k=1).pop(p) ; OD(k=1).move_to_end(p)
{}.setdefault(p) ; OD().setdefault(p) ; dict.fromkeys([p]) ; dict.fromkeys(p) ; {}.update(p) ; OD().update(p)
p in {} ; p in OD() ; p in {1} ; p in {1}.union() ; p in frozenset([1]) ; p in {}.keys() ; (p,1) in {}.items()
{1}.add(p) ; {1}.remove(p) ; {1}.discard(p) ; {1}.update([p]) ; {1}&set([p]) ; {1}.intersection([p])
{1}.difference([p]) ; {1}.isdisjoint([p]) ; {1}.issubset([p]) ; {1}.issuperset([p])
{1}.symmetric_difference([p]) ; {}.keys()&[p] ; {}.keys()|[p] ; collections.Counter([p])
collections.defaultdict(int)[p] ; collections.defaultdict(p) ; functools.cache(abs)(p) ; [7].index(p)
[7].remove(p) ; (7,).index(p) ; dq([7]).index(p) ; dq([7]).remove(p) ; range(2).index(p) ; [1].pop(p)
[1].insert(p,1) ; [1].extend(p) ; [1].sort(reverse=p) ; sorted([1,2],reverse=p) ; dq([1],p) ; dq([1]).rotate(p)
enumerate([],p) is None ; list(zip([1],p,strict=True)) ; list(map(abs,p)) ; list(filter(p,[1]))
isinstance(1,p) ; issubclass(p,int) ; issubclass(int,p) ; getattr(1,p) ; super(A,p) is None ; super(p,1) is None
type('X',p,{}) is None ; object.__new__(p) is None ; V(p) is None ; ''.join(p) ; ''.join([p]) ; '%d'%p
'%s %s'%p ; '%(k)s'%p ; '%c'%p ; '%x'%p ; '{0.k}'.format(p) ; '{0[0]}'.format(p) ; '{k}'.format_map(p) ; chr(p)
ord(p) ; math.sqrt(p) ; math.log(p) ; math.floor(p) ; math.prod(p) ; pow(p,-1) ; pow(p,2,3) ; divmod(1,p)
functools.reduce(max,p) ; functools.partial(p) is None ; list(itertools.islice([1],p))
list(itertools.chain(p)) ; list(itertools.repeat(1,p)) ; list(itertools.accumulate(p)) ; operator.index(p)
operator.length_hint(p) ; operator.itemgetter(0)(p) ; copy.copy(p) is None ; copy.deepcopy(p) is None
types.MappingProxyType(p) is None ; hash(types.MappingProxyType(p)) is None ; types.MethodType(p,1) is None
types.SimpleNamespace(p) ; weakref.ref(p) is None ; hash(slice(p)) is None ; slice(p).indices(2) ; bytes(p)
bytearray(p) ; ExceptionGroup('a',p) ; KeyError().add_note(p) ; KeyError().with_traceback(p) ; p.send(1)
p.throw(p) ; p.close() ; p.pop() ; p.popitem() ; callable(p) ; sum([0.1]*10,p) ; sum([p,0.1,0.2,1e16,-1e16])
next(iter(p),0) ; max([],default=p) ; any(p) ; dir(p) is None ; repr(OD(k=p)) ; repr(p.keys()) ; p.__name__
p.__dict__ is None ; p.__doc__ is None
"""
OPERATORS = """
p+q ; p-q ; p*q ; p/q ; p//q ; p%q ; p**q ; p<<q ; p>>q ; p|q ; p&q ; p@q ; p<q ; p==q ; q in p ; p[q]
divmod(p,q) ; max(p,q)
"""
# A bar starts a new line.
STATEMENTS = """
x,y=p ; x,*y,z,w,u=p ; (x,)=p ; p.k=1 ; del p.k ; p.zz=1 ; del p.zz ; p.__class__=S ; A().__class__=p
A().__dict__=p ; p[0]=1 ; del p[0] ; p[5:]=1 ; [1][p]=1 ; [1,2][::2]=p ; [1][:]=p ; d={}|d[p]=1 ; d={}|del d[p]
d=OD()|d[p]=1 ; d=OD()|del d[p] ; p+=[1] ; p*='a' ; raise p ; raise KeyError from p ; with p: pass
for x in p: pass ; assert 0,p ; try: 1/0|except p: pass ; match 1:| case p(): pass ; match p:| case A(x): pass
match p:| case {'k':x,**y}: pass ; class X(p): pass ; class X(metaclass=p): pass ; KeyError().__cause__=p
KeyError().args=p ; (lambda:0).__defaults__=p ; (lambda:0).__name__=p ; del p|p ; from math import zz
"""


class A:
    def __repr__(self):
        return type(self).__name__


class S:
    __slots__ = ("k",)
    __repr__ = A.__repr__


class U(A):
    """Its special methods are switched off, or give the wrong thing."""

    __hash__ = __iter__ = __contains__ = None
    __bool__ = __enter__ = __str__ = lambda self: 1
    __index__ = __float__ = lambda self: "a"
    __len__ = lambda self: -1


class V(A):
    __exit__ = __iter__ = __format__ = lambda *args: 1
    __hash__ = lambda self: "a"
    __getitem__ = lambda self, index: [1][index]
    k = property()

    def __init__(self, result=None):
        return result


def fn(a, b=1, *, cee=2):
    return a


dq, OD = collections.deque, collections.OrderedDict
VALUES = """
None ; True ; 0 ; -1 ; 2 ; 0.0 ; -1.5 ; 'k' ; b'k' ; bytearray(b'k') ; [] ; [1,2,3] ; (1,[2]) ; {'k':1} ; {1} ; range(2)
A() ; S() ; U() ; V() ; A ; fn ; dq([1]) ; OD(k=1) ; collections.defaultdict(int) ; KeyError(1) ; iter([1])
(i for i in [1]) ; NotImplemented ; types.ModuleType('m')
"""
OPERANDS = "0 ; 5 ; 0.0 ; 'k' ; [1] ; None ; U()"


def split(table):
    return re.split(" ; |\n", table.strip())


def outcome(function, *texts):
    try:
        result = function(*map(eval, texts))
        seen = repr(sorted(map(repr, result)) if type(result) is set else result)  # Its order follows addresses.
    except Exception as error:
        seen = repr((type(error), error.args, type(error.__context__), getattr(error, "__notes__", None)))
    for owner in (A, fn):
        if "k" in vars(owner):
            del owner.k
        if "zz" in vars(owner):
            del owner.zz
    return re.sub("0x[0-9a-f]+", "", seen)


@pytest.mark.parametrize(
    ("table", "template", "operands"),
    [(EXPRESSIONS, "return {}", "0"), (OPERATORS, "return {}", OPERANDS), (STATEMENTS, "{}", "0")],
    ids=["expressions", "operators", "statements"],
)
def test_as_eager(table, template, operands):
    differences = []
    for text in split(table):
        body = template.format(text.replace("|", "\n ") if table is STATEMENTS else text)
        exec(f"def f(p, q):\n {body}", names := dict(globals()))
        compiled = vartrack.compile(names["f"], backend=CountingBackend())
        for p, q in itertools.product(split(VALUES), split(operands)):
            vartrack.reset()
            expected, actual = outcome(names["f"], p, q), outcome(compiled, p, q)
            assert vartrack.stats().regions > 0
            if expected != actual:
                differences.append(f"{text} with p={p}, q={q}: {expected} but {actual}")
    assert not differences, "\n".join(differences)
