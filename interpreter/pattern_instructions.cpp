// interpreter/pattern_instructions.cpp: the match statement.
#include "guards/guard.h"
#include "interpreter/instructions.h"
#include "interpreter/interpreter.h"
#include "support/cpython_dialect.h"
#include "variables/core/prelude.h"
#include "variables/core/protocols.h"
#include "variables/core/real_objects.h"
#include "variables/user_defined_class.h"

namespace vartrack {
namespace {

constexpr unsigned long kCollectionFlags = Py_TPFLAGS_SEQUENCE | Py_TPFLAGS_MAPPING;

// Registering a class with an ABC changes these.
const Reader kCollectionKind = {
    ReaderId::CollectionKind, "collection_flags({0})", [](PyObject *type, PyObject *) {
      return PyType_Check(type) ? PyLong_FromUnsignedLong(asType(type)->tp_flags & kCollectionFlags)
                                : nullptr;
    }};

Status getLen(Interpreter &in, const Instruction &) {
  return in.produce(0, VT_TRY(length(in.tx(), in.peek())));
}

template <unsigned long Flag> Status matchKind(Interpreter &in, const Instruction &) {
  Trace &tx = in.tx();
  UserDefinedClassVariable *cls = typeOf(tx, in.peek());
  for (UserDefinedClassVariable *ancestor : cls->mro(tx))
    if (!ancestor->isVirtual() && !cpython::isImmutableType(ancestor->type()))
      readAndGuard(tx, kCollectionKind, ancestor->real(), ancestor->source());
  return in.produce(0, tx.boolean(PyType_HasFeature(cls->type(), Flag)));
}

Status matchKeys(Interpreter &in, const Instruction &) {
  return in.deliver(0, callHelper(in.tx(), "patterns.match_keys"_helper, {in.peekMany(2)}));
}

Status matchClass(Interpreter &in, const Instruction &i) {
  Trace &tx = in.tx();
  auto *cls = as<UserDefinedClassVariable>(in.peek(2));
  if (!cls)
    return tx.raise(PyExc_TypeError, "{}", cpython::kPatternIsNoClass);
  if (!VT_TRY(truth(tx, VT_AWAIT(isInstance(tx, in.peek(3), cls)))))
    return in.produce(3, tx.none());
  const Var args[] = {in.peek(3),
                      cls,
                      tx.string(cls->messageName(tx)),
                      tx.integer(i.arg),
                      in.peek(),
                      tx.boolean(PyType_HasFeature(cls->type(), _Py_TPFLAGS_MATCH_SELF))};
  return in.deliver(3, callHelper(tx, "patterns.match_attributes"_helper, {args}));
}

constexpr InstructionRow kRows[] = {
    {Op::GetLen, getLen},
    {Op::MatchMapping, matchKind<Py_TPFLAGS_MAPPING>},
    {Op::MatchSequence, matchKind<Py_TPFLAGS_SEQUENCE>},
    {Op::MatchKeys, matchKeys},
    {Op::MatchClass, matchClass},
};

} // namespace

llvm::ArrayRef<InstructionRow> patternInstructions() { return kRows; }

} // namespace vartrack
