// python/cache_bindings.cpp: Cache, and the events that it sends to vartrack._events.
#include "python/bindings.h"

#include "frontend/cache.h"
#include "models/modelling.h"
#include "python/compiled_function.h"
#include "support/thread_exit.h"
#include "torch_abi/profile_range.h"

#include <llvm/ADT/DenseSet.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;

namespace vartrack {
namespace {

nb::object objectOf(const PyRef &reference) {
  return reference ? nb::borrow(reference.get()) : nb::none();
}

PyRef unlessNone(PyObject *object) { return PyRef::borrow(object == Py_None ? nullptr : object); }

std::optional<std::size_t> limitFrom(PyObject *number) {
  if (number == Py_None)
    return std::nullopt;
  return PyNumber_AsSsize_t(number, nullptr);
}

nb::object textObject(std::string_view text) { return objectOf(stringOf(text)); }

nb::dict describePlace(const Place &place) {
  nb::dict result;
  result["name"] = objectOf(place.function);
  result["file"] = objectOf(place.file);
  result["line"] = place.line;
  return result;
}

nb::object describeBreak(const std::optional<BreakRecord> &record) {
  if (!record)
    return nb::none();
  const BreakReasonInfo &info = infoOf(record->reason);
  nb::list stack;
  for (const Place &place : record->stack)
    stack.append(nb::make_tuple(objectOf(place.file), place.line, objectOf(place.function)));
  nb::dict result;
  result["id"] = info.id;
  result["detail"] = textObject(record->detail);
  result["explanation"] = info.explanation;
  result["hint"] = info.hint;
  result["stack"] = stack;
  return result;
}

nb::list describeMismatches(llvm::ArrayRef<Mismatch> mismatches) {
  nb::list result;
  for (const Mismatch &mismatch : mismatches) {
    nb::dict item = describePlace(mismatch.place);
    item["fact"] = textObject(mismatch.fact);
    item["found"] = textObject(mismatch.found);
    result.append(item);
  }
  return result;
}

// That a value exists goes without saying where its type or the value itself is guarded.
nb::list describeGuards(const CachedRegion &region) {
  llvm::DenseSet<const Source *> described;
  for (const Guard &guard : region.guards.all())
    if (get_if<fact::HasType>(&guard.fact) || get_if<fact::Is>(&guard.fact) ||
        get_if<fact::Equals>(&guard.fact))
      described.insert(guard.source);
  nb::list result;
  for (const Guard &guard : region.guards.all())
    if (!get_if<fact::Present>(&guard.fact) || !described.contains(guard.source))
      result.append(textObject(describe(guard, region.sources)));
  return result;
}

nb::list describeReplay(const CachedRegion &region) {
  nb::list result;
  for (const std::string &line : region.plan.describe(region.sources))
    result.append(textObject(line));
  return result;
}

nb::dict describeEvent(Cache &cache, const CompileEvent &event) {
  const RegionRef &region = event.capture.region;
  nb::dict result = describePlace(event.point.place);
  result["cache"] = nb::find(cache);
  result["graph"] = objectOf(region->graph.module);
  result["operations"] = region->graph.operations;
  result["guard_count"] = region->guards.all().size();
  result["guards"] = nb::cpp_function([region] { return describeGuards(*region); });
  result["replay"] = nb::cpp_function([region] { return describeReplay(*region); });
  result["lines"] = nb::cpp_function([places = std::move(event.capture.lines)] {
    nb::set lines;
    for (const Place &place : places)
      lines.add(nb::make_tuple(objectOf(place.file), place.line));
    return lines;
  });
  result["instructions"] = event.capture.instructions;
  result["capture_seconds"] = event.seconds - region->graph.backendSeconds;
  result["backend_seconds"] = region->graph.backendSeconds;
  static const nb::handle clock = libraryObject("time", "perf_counter");
  result["started"] = nb::cast<double>(clock()) - event.seconds;
  result["break"] = describeBreak(region->reason);
  result["recompile"] = describeMismatches(event.mismatches);
  return result;
}

class PythonReporter final : public Reporter {
public:
  std::optional<Policy> policy() override {
    PyRef answer;
    withoutUnwinding([&] {
      if (const PyRef receiver = importFrom("vartrack._events", "on_miss"))
        answer = callObject(receiver.get(), {});
    });
    int eager = 0, recompileIsError = 0, limitIsError = 0;
    PyObject *limit = nullptr, *mostCaptures = nullptr, *dynamic = nullptr, *sizeChooser = nullptr,
             *listedLogging = nullptr, *announce = nullptr;
    if (!answer || !PyArg_ParseTuple(answer.get(), "pOOppOOOO", &eager, &limit, &mostCaptures,
                                     &recompileIsError, &limitIsError, &dynamic, &sizeChooser,
                                     &listedLogging, &announce))
      return std::nullopt;
    return Policy{eager != 0,
                  limitFrom(limit),
                  limitFrom(mostCaptures),
                  recompileIsError != 0,
                  limitIsError != 0,
                  {dynamic == Py_None ? std::nullopt : std::optional(dynamic == Py_True),
                   unlessNone(sizeChooser), unlessNone(listedLogging)},
                  unlessNone(announce)};
  }

  bool compiled(Cache &cache, const CompileEvent &event) override {
    return send("on_compile", [&] { return describeEvent(cache, event); });
  }

  bool notRecompiled(Recompile why, const ResumePoint &point, std::size_t limit,
                     llvm::ArrayRef<Mismatch> mismatches) override {
    constexpr const char *kReceivers[] = {"on_limit", "refuse_limit", "refuse_recompile"};
    return send(kReceivers[static_cast<std::size_t>(why)], [&] {
      nb::dict event = describePlace(point.place);
      event["limit"] = limit;
      event["recompile"] = describeMismatches(mismatches);
      return event;
    });
  }

  void refuse(const BreakRecord &reason) override {
    if (send("refuse", [&] { return describeBreak(reason); }))
      PyErr_SetString(PyExc_SystemError, "vartrack._events.refuse must raise");
  }

private:
  template <class Describe> static bool send(const char *name, Describe describeIt) {
    try {
      const nb::object event = describeIt();
      PyRef answer;
      withoutUnwinding([&] {
        if (const PyRef receiver = importFrom("vartrack._events", name))
          answer = callObject(receiver.get(), {event.ptr()});
      });
      return static_cast<bool>(answer);
    } catch (nb::python_error &error) {
      error.restore();
      return false;
    }
  }
};

void initCache(Cache *self, nb::handle compiler, bool fullgraph, std::optional<bool> dynamic,
               std::size_t recompileLimit, bool limitFollowsConfig) {
  static PythonReporter reporter;
  addCompiledFunctionModels();
  new (self)
      Cache({PyRef::borrow(compiler.ptr()), fullgraph, dynamic, recompileLimit, limitFollowsConfig},
            reporter);
}

nb::object withCompiler(const Cache &cache, nb::handle compiler) {
  const CaptureSettings &own = cache.settings();
  return nb::type<Cache>()(compiler, own.fullgraph, own.dynamic, own.recompileLimit,
                           own.limitFollowsConfig);
}

nb::list listEntries(const Cache &cache) {
  nb::list entries;
  cache.forEachRegion([&](const ResumePoint &point, CachedRegion &region) {
    nb::dict entry;
    entry["where"] = describePlace(point.place);
    entry["guards"] = describeGuards(region);
    entry["replay"] = describeReplay(region);
    entry["graph"] = objectOf(region.graph.module);
    entry["break"] = describeBreak(region.reason);
    entries.append(entry);
  });
  return entries;
}

int traverseCache(PyObject *self, visitproc visit, void *arg) {
  Py_VISIT(Py_TYPE(self));
  return nb::inst_ready(self) ? nb::inst_ptr<Cache>(self)->traverse(visit, arg) : 0;
}

int clearCache(PyObject *self) {
  if (nb::inst_ready(self))
    nb::inst_ptr<Cache>(self)->clear();
  return 0;
}

void setStance(std::string_view name) {
  constexpr std::string_view kNames[] = {"default", "force_eager", "eager_on_recompile",
                                         "fail_on_recompile"};
  const auto *found = llvm::find(kNames, name);
  if (found == std::end(kNames))
    throw nb::value_error(fmt::format("vartrack does not support the stance '{}'", name).c_str());
  Cache::setStance(static_cast<Stance>(found - kNames));
}

} // namespace

void bindCache(nb::module_ &module) {
  static PyType_Slot slots[] = {{Py_tp_traverse, reinterpret_cast<void *>(traverseCache)},
                                {Py_tp_clear, reinterpret_cast<void *>(clearCache)},
                                {}};
  nb::class_<Cache>(module, "Cache", nb::type_slots(slots), nb::is_weak_referenceable())
      .def("__init__", initCache, nb::arg("compiler"), nb::arg("fullgraph"),
           nb::arg("dynamic").none(), nb::arg("recompile_limit"), nb::arg("limit_follows_config"))
      .def("clear", &Cache::clear)
      .def("with_compiler", withCompiler)
      .def("entries", listEntries);
  module.def("reset", &Cache::clearAll);
  module.def("set_stance", setStance);
  module.def(
      "set_detour",
      [](nb::handle choose, bool isForFirstCalls) {
        setDetour(unlessNone(choose.ptr()).get(), isForFirstCalls);
      },
      nb::arg().none(), nb::arg());
  module.def(
      "show_in_profiles",
      [](nb::handle maker) { ProfileRange::makeWith(unlessNone(maker.ptr()).get()); },
      nb::arg().none());
  module.def("announce_calls_to",
             [](nb::handle listener) { Cache::announceCallsTo(listener.ptr()); });
}

} // namespace vartrack
