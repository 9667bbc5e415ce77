"""Code for ONNX Runtime, which test_same_behaviour.py runs on it and on Linnet.

usage: snippets.py RESULTS.json [OPERATORS.so PLUGIN.so], in an empty folder
"""

import gc
import importlib.util
import json
import os
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnx import numpy_helper
from onnxruntime.capi import _pybind_state as C

X = np.float32([[1, -2], [-3, 4]])
SNIPPETS, NATIVE_SNIPPETS = {}, {}


def snippet(function):
    SNIPPETS[function.__name__] = function
    return function


def native_snippet(function):
    """It takes the paths of the two libraries."""
    NATIVE_SNIPPETS[function.__name__] = function
    return function


def model(text, **weights):
    header = '<ir_version: 10, opset_import: ["": 20, "example": 1]>'
    made = onnx.parser.parse_model(f"{header} g {text}")
    made.graph.initializer.extend(numpy_helper.from_array(w, name) for name, w in weights.items())
    return made.SerializeToString()


RELU = model("(float[N, 2] x) => (float[N, 2] y) { [first] y = Relu(x) }")
FOLDS = model(
    "(float[N, 2] x) => (float[N, 300] y) { v = Neg(w) p = MatMul(x, v) y = Add(p, b) }",
    w=np.arange(600, dtype="f").reshape(2, 300),
    b=np.float32([1]),
)
SHIFT = model("(float[N] x) => (float[N] y) { y = example.Shift <by = 2.0> (x) }")


def options(entries=(), **fields):
    made = ort.SessionOptions()
    for name, value in fields.items():
        setattr(made, name, value)
    for key, value in dict(entries).items():
        made.add_session_config_entry(key, value)
    return made


def session(source=RELU, entries=(), **fields):
    return ort.InferenceSession(source, options(entries, **fields))


def result(source, given=None):
    return ort.InferenceSession(source, given).run(None, {"x": X})


def operators_of(source):
    loaded = onnx.load_from_string(source) if isinstance(source, bytes) else onnx.load(source)
    return [node.op_type for node in loaded.graph.node]


def fields_of(thing, names):
    return thing and [getattr(thing, name) for name in names.split()]


def memory_facts(info):
    return fields_of(info, "name device_id mem_type device_mem_type device_vendor_id")


def raised(function, *arguments):
    """The exception's class, and those that it derives from."""
    try:
        function(*arguments)
    except Exception as error:
        return [kind.__name__ for kind in type(error).__mro__]
    return ["nothing"]


@snippet
def providers_of_a_wrong_form_mean_the_cpu():
    forms = ["CPUExecutionProvider", [3]]
    return [ort.InferenceSession(RELU, providers=form).get_providers() for form in forms]


# ---- Saving and compiling ----


@snippet
def a_saved_model_keeps_an_idle_expand():
    """The transformer optimiser knows an attention mask by it."""
    idle = unary("s = Shape(x) r = Relu(x) e = Expand(r, s) y = Neg(e)")
    session(idle, optimized_model_filepath="expands.onnx")
    return "Expand" in operators_of("expands.onnx")


@snippet
def an_optimised_model_is_folded():
    level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    session(FOLDS, optimized_model_filepath="folded.onnx", graph_optimization_level=level)
    return "Neg" in operators_of("folded.onnx"), result("folded.onnx")


@snippet
def an_optimised_model_keeps_large_weights_outside():
    os.mkdir("out")
    stem = "session.optimized_model_external_initializers"
    entries = {f"{stem}_file_name": "w.bin", f"{stem}_min_size_in_bytes": "100"}
    session(FOLDS, entries, optimized_model_filepath="out/m.onnx")
    weights = onnx.load("out/m.onnx", load_external_data=False).graph.initializer
    places = sorted(weight.data_location for weight in weights)
    return sorted(os.listdir("out")), places, result("out/m.onnx")


@snippet
def a_model_is_compiled_to_bytes_a_stream_and_a_file():
    compiler, pieces = ort.ModelCompiler(options(), FOLDS), []
    ort.ModelCompiler(options(), FOLDS).compile_to_stream(pieces.append)
    ort.ModelCompiler(options(), FOLDS, False, "c.bin", 100).compile_to_file("c.onnx")
    sources = compiler.compile_to_bytes(), b"".join(pieces), "c.onnx"
    return [result(source) for source in sources], os.path.getsize("c.bin")


@snippet
def a_function_places_the_weights():
    with open("placed.bin", "wb") as file:

        def place(name, value, earlier):
            if value.tensor_size_in_bytes() < 64:
                return None
            start = file.tell()
            return ort.OrtExternalInitializerInfo("placed.bin", start, file.write(value.numpy()))

        compiler = ort.ModelCompiler(options(), FOLDS, get_initializer_location_func=place)
        compiler.compile_to_file("placed.onnx")
    return os.path.getsize("placed.bin"), result("placed.onnx")


@snippet
def compatibility_is_read_from_a_model():
    noted = onnx.load_from_string(RELU)
    onnx.helper.set_model_props(noted, {"ep_compatibility_info.Some": "v7"})
    onnx.save(noted, "noted.onnx")
    return [
        C.get_compatibility_info_from_model("noted.onnx", "Some"),
        C.get_compatibility_info_from_model_bytes(noted.SerializeToString(), "Other"),
        C.get_model_compatibility_for_ep_devices(ort.get_ep_devices()[:1], "v7"),
    ]


# ---- Profiles, the log and seeds ----


@snippet
def a_profile_has_whole_numbers_and_is_written_unasked():
    profiled = session(enable_profiling=True, profile_file_prefix="unasked")
    profiled.run(None, {"x": X})
    has_start = profiled.get_profiling_start_time_ns() > 0
    del profiled
    gc.collect()
    (path,) = Path().glob("unasked_*.json")
    events = json.loads(path.read_text())
    (node,) = (event for event in events if event["cat"] == "Node")
    spans = {"model_loading_array", "session_initialization", "model_run"}
    return [
        {type(event[key]).__name__ for event in events for key in ("ts", "dur", "pid", "tid")},
        spans - {event["name"] for event in events},
        [node["name"], node["ph"], node["args"]["op_name"], node["args"]["provider"]],
        [has_start, session().get_profiling_start_time_ns(), session().end_profiling()],
    ]


@snippet
def a_callback_takes_the_log():
    heard = []
    ort.set_default_logger_callback(lambda *message: heard.append(message[:3]), 2)
    session(logid="quiet")
    session(logid="loud", log_severity_level=1)
    ort.set_default_logger_callback(None)
    return {message for message in heard if message[2] in ("quiet", "loud")}


@snippet
def a_seed_repeats_random_nodes():
    random = model(
        "(float[N, 2] x) => (float[N, 2] y, float[N, 2] z) "
        "{ y = RandomNormalLike(x) z = RandomNormalLike(x) }"
    )
    draws = []
    for seed in (1, 1, 2):
        ort.set_seed(seed)
        draws.append(result(random))
    same = np.array_equal
    return same(draws[0], draws[1]), same(draws[0], draws[2]), same(*draws[0])


# ---- Sessions and devices ----


@snippet
def a_session_tells_where_its_ports_and_nodes_are():
    told = session(RELU, {"session.record_ep_graph_assignment_info": "1"})
    parts = told.get_provider_graph_assignment_info()
    return [
        [
            memory_facts(m)
            for m in (*told.get_input_memory_infos(), *told.get_output_memory_infos())
        ],
        [device.ep_name for device in told.get_input_epdevices()],
        [[p.ep_name, [fields_of(n, "name domain op_type") for n in p.get_nodes()]] for p in parts],
        [told.get_tuning_results(), told.release_captured_graph()],
        told.set_ep_dynamic_options({"ep.dynamic.workload_type": "Efficient"}),
    ]


@snippet
def the_cpu_is_a_device():
    cpu = next(d for d in ort.get_ep_devices() if d.ep_name == "CPUExecutionProvider")
    hardware = [fields_of(d, "type vendor vendor_id") for d in C.get_hardware_devices()]
    return [
        [cpu.ep_vendor, cpu.ep_metadata["version"], cpu.ep_options],
        fields_of(cpu.device, "type vendor vendor_id") in hardware,
        cpu.memory_info(ort.OrtDeviceMemoryType.DEFAULT),
    ]


@snippet
def devices_and_memories_are_described():
    made = [ort.OrtDevice.make(name, 1) for name in ("cpu", "cuda", "gpu", "npu", "dml", "cann")]
    made.append(ort.OrtDevice.make("gpu", 2, ort.OrtDeviceVendorId.AMD))
    arena, usual = ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, ort.OrtMemType.DEFAULT
    infos = [ort.OrtMemoryInfo(name, arena, 0, usual) for name in ("Cpu", "Cuda", "CudaPinned")]
    gpu, pinned = ort.OrtMemoryInfoDeviceType.GPU, ort.OrtDeviceMemoryType.HOST_ACCESSIBLE
    infos.append(ort.OrtMemoryInfo.create_v2("Mine", gpu, 7, 1, pinned, 0, arena))
    kinds = ("cpu", "gpu", "npu", "cuda", "cann", "dml", "fpga", "webgpu", "default_memory")
    settings = (
        "max_mem arena_extend_strategy max_dead_bytes_per_chunk max_power_of_two_extend_bytes"
    )
    return [
        [[d.device_type(), d.device_id(), d.device_vendor_id(), d.device_mem_type()] for d in made],
        [memory_facts(info) for info in infos],
        [getattr(C.OrtDevice, kind)() for kind in kinds],
        [fields_of(ort.OrtArenaCfg(*given), settings) for given in ([{}], [5, 1, 3, 4])],
    ]


@snippet
def libraries_read_private_attributes():
    class Derived(ort.InferenceSession):
        def __init__(self):
            self._providers = self._model_path = None
            super().__init__(RELU, unheard_of=True)

    read = session()
    return [
        [read._providers, read._provider_options, read._model_path, read._model_bytes == RELU],
        [str(port) for port in read._inputs_meta + read._outputs_meta + read._sess.inputs_meta],
        [read._model_meta.graph_name, read._sess_options.enable_profiling, read._enable_fallback],
        [read._sess.run(["y"], {"x": X}, None), Derived().run(None, {"x": X})],
    ]


@snippet
def the_inner_classes_run_a_model():
    inner = C.InferenceSession(C.get_default_session_options(), RELU, False, False)
    inner.initialize_session(["CPUExecutionProvider"], [{}], set())
    cpu = C.OrtDevice(C.OrtDevice.cpu(), C.OrtDevice.default_memory(), 0)
    value, written = C.OrtValue.ortvalue_from_numpy(X, cpu), np.zeros_like(X)
    binding = C.SessionIOBinding(inner)
    binding.bind_input("x", cpu, np.float32, X.shape, X.ctypes.data)
    binding.bind_output("y", cpu, np.float32, X.shape, written.ctypes.data)
    inner.run_with_iobinding(binding, None)
    (given,) = inner.run_with_ort_values({"x": value}, ["y"], None)
    return written, len(binding.get_outputs()), ort.OrtValue(given).numpy()


@snippet
def vectors_of_values_go_in_and_out():
    feeds, fetches, outer = C.OrtValueVector(), C.OrtValueVector(), session()
    cpu = ort.OrtDevice.make("cpu", 0)._get_c_device()
    feeds.push_back_batch([X], [X.ctypes.data], [X.dtype], [X.shape], [cpu])
    outer.run_with_ortvaluevector(ort.RunOptions(), ["x"], feeds, ["y"], fetches, [cpu])
    binding = outer.io_binding()
    binding.bind_ortvalue_input("x", ort.OrtValue.ortvalue_from_numpy(X))
    binding.bind_output("y")
    outer.run_with_iobinding(binding)
    (capsule,) = binding.get_outputs_as_ortvaluevector().to_dlpacks(None)
    again = binding.get_outputs()[0]._ortvalue.to_dlpack()
    tensors = [ort.OrtValue.from_dlpack(each).numpy() for each in (capsule, again)]
    return fetches[0].numpy(), fetches.element_type_at(0), tensors


@snippet
def the_package_describes_itself():
    from onnxruntime.capi import build_and_package_info as info
    from onnxruntime.capi import onnxruntime_inference_collection as wrappers

    given = ["CPUExecutionProvider", ("CPUExecutionProvider", {"a": 1})]
    return [
        [ort.package_name, ort.version, ort.get_version_string(), info.__version__],
        [ort.has_collective_ops(), importlib.util.find_spec("onnxruntime.training")],
        wrappers.check_and_normalize_provider_args(given[::-1], None, given[:1]),
        wrappers.get_ort_device_type("cuda"),
    ]


# ---- Custom operators and plugins ----


def with_operators(library, **fields):
    made = options(**fields)
    made.register_custom_ops_library(library)
    return made


@native_snippet
def a_custom_operator_outlives_its_options(library, _):
    shifting = ort.InferenceSession(SHIFT, with_operators(library))
    gc.collect()
    first = shifting.run(None, {"x": X[0]})
    shifting.set_providers(["CPUExecutionProvider"])
    return first, shifting.run(None, {"x": X[0]})


@native_snippet
def a_custom_domain_may_be_newer_or_not_imported(library, _):
    newer, bare = onnx.load_from_string(SHIFT), onnx.load_from_string(SHIFT)
    newer.opset_import[1].version = 7
    del bare.opset_import[1]
    sources = [each.SerializeToString() for each in (newer, bare)]
    sessions = [ort.InferenceSession(source, with_operators(library)) for source in sources]
    return [each.run(None, {"x": X[0]}) for each in sessions]


@native_snippet
def a_custom_operator_fails_with_its_own_class(library, _):
    shifting = ort.InferenceSession(SHIFT, with_operators(library, log_severity_level=4))
    classes = [raised(shifting.run, None, {"x": x})[0] for x in (X[1], X[0, :0])]
    return classes, shifting.run(None, {"x": X[0]})


@native_snippet
def a_custom_operator_writes_to_the_log(library, _):
    heard = []
    ort.set_default_logger_callback(lambda *message: heard.append(message))
    for level in (1, 2):
        given = with_operators(library, log_severity_level=level)
        ort.InferenceSession(SHIFT, given).run(None, {"x": X[0]})
    ort.set_default_logger_callback(None)
    return [(message[0], message[3]) for message in heard if message[-1] == "shifted"]


@native_snippet
def a_model_with_a_custom_operator_is_saved(library, _):
    ort.InferenceSession(SHIFT, with_operators(library, optimized_model_filepath="shift.onnx"))
    again = ort.InferenceSession("shift.onnx", with_operators(library))
    return operators_of("shift.onnx"), again.run(None, {"x": X[0]})


ON_PLUGIN = model("(float[1, 1, 2, 2] x) => (float[1, 1, 2, 2] y) { r = Relu(x) y = Neg(r) }")
IMAGE = {"x": X[None, None]}


def plugin_devices():
    return [device for device in ort.get_ep_devices() if device.ep_name == "TestEp"]


def on_plugin(settings=(), entries=()):
    made = options(entries, log_severity_level=4)
    made.add_provider_for_devices(plugin_devices()[:1], dict(settings))
    return made


@native_snippet
def a_plugin_describes_its_devices(_, plugin):
    ort.register_execution_provider_library("mine", plugin)
    return [
        [
            [device.ep_vendor, device.ep_metadata, device.ep_options],
            fields_of(device.device, "type vendor vendor_id device_id metadata"),
            memory_facts(device.memory_info(ort.OrtDeviceMemoryType.DEFAULT)),
        ]
        for device in plugin_devices()
    ]


@native_snippet
def a_plugin_runs_its_part(*_):
    entries = {"session.record_ep_graph_assignment_info": "1"}
    placed = ort.InferenceSession(ON_PLUGIN, on_plugin(entries=entries))
    placed.set_ep_dynamic_options({"a": "b"})
    parts = placed.get_provider_graph_assignment_info()
    return [
        [placed.get_providers(), placed.run(None, IMAGE)],
        sorted([part.ep_name, [node.op_type for node in part.get_nodes()]] for part in parts),
        [memory_facts(info) for info in placed.get_input_memory_infos()],
    ]


@native_snippet
def a_plugin_gets_its_options_and_the_entries(*_):
    ways = on_plugin({"fail": "run"}), on_plugin(entries={"ep.testep.fail": "run"})
    sessions = [ort.InferenceSession(ON_PLUGIN, given, enable_fallback=False) for given in ways]
    return [raised(each.run, None, IMAGE)[0] for each in sessions]


@native_snippet
def a_value_is_made_in_a_plugin_s_memory(*_):
    info = plugin_devices()[0].memory_info(ort.OrtDeviceMemoryType.DEFAULT)
    there = ort.OrtValue.ortvalue_from_shape_and_type(X.shape, np.float32, memory_info=info)
    back = ort.OrtValue.ortvalue_from_numpy(np.zeros_like(X))
    ort.copy_tensors([ort.OrtValue.ortvalue_from_numpy(X)], [there])
    ort.copy_tensors([there], [back])
    return back.numpy(), there.device_name() == "cpu"


@native_snippet
def a_plugin_compiles_a_model(*_):
    flags = ort.OrtCompileApiFlags.ERROR_IF_NO_NODES_COMPILED
    compiled = ort.ModelCompiler(on_plugin(), ON_PLUGIN, True, flags=flags).compile_to_bytes()
    entries = {"ep.context_enable": "1", "ep.context_file_path": "context.onnx"}
    ort.InferenceSession(ON_PLUGIN, on_plugin(entries=entries))
    return [
        [
            operators_of(compiled),
            operators_of("context.onnx"),
            ort.InferenceSession(compiled, on_plugin()).run(None, IMAGE),
        ],
        C.get_model_compatibility_for_ep_devices(plugin_devices()[:1], "anything"),
    ]


@native_snippet
def a_plugin_is_unregistered(_, plugin):
    twice = raised(ort.register_execution_provider_library, "mine", plugin)[0]
    gc.collect()
    ort.unregister_execution_provider_library("mine")
    return twice, plugin_devices()


# ---- Mistakes ----


def run(names, feeds, source=RELU):
    session(source).run(names, feeds)


def bound(steps):
    runner = session()
    binding = runner.io_binding()
    steps(binding)
    runner.run_with_iobinding(binding)


def cancelled():
    given = options()
    given.set_load_cancellation_flag(True)
    ort.InferenceSession(FOLDS, given)


def terminated():
    given = ort.RunOptions()
    given.terminate = True
    session().run(None, {"x": X}, given)


def saved(path, data):
    Path(path).write_bytes(data)
    return path


def with_lost_data():
    lost = onnx.load_from_string(FOLDS)
    onnx.save(lost, "lost.onnx", save_as_external_data=True, location="lost.bin")
    os.remove("lost.bin")
    session("lost.onnx")


def compiler(source=RELU, **keywords):
    return ort.ModelCompiler(options(), source, **keywords)


def unary(body, output="float[A, B] y", **weights):
    return model(f"(float[N, M] x) => ({output}) {{ {body} }}", **weights)


MISTAKES = {
    "an unknown input": lambda: run(None, {"x": X, "z": X}),
    "an unknown output": lambda: run(["z"], {"x": X}),
    "a missing input": lambda: run(None, {}),
    "a wrong type": lambda: run(None, {"x": X.astype(int)}),
    "a wrong rank": lambda: run(None, {"x": X[0]}),
    "a wrong size": lambda: run(None, {"x": X[:, :1]}),
    "one string for the outputs": lambda: run("y", {"x": X}),
    "sizes that do not broadcast": lambda: run(
        None, {"x": X}, unary("y = Add(x, w)", w=np.ones(3, "f"))
    ),
    "sizes that do not multiply": lambda: run(
        None, {"x": X}, unary("y = MatMul(x, w)", w=np.ones((3, 3), "f"))
    ),
    "a wrong reshape": lambda: run(None, {"x": X}, unary("y = Reshape(x, s)", s=np.int64([3, -1]))),
    "an index out of range": lambda: run(
        None, {"x": X}, unary("y = Gather(x, i)", i=np.int64([5]))
    ),
    "a terminated run": terminated,
    "a cancelled load": cancelled,
    "a missing file": lambda: session("nothing.onnx"),
    "a model that is a number": lambda: session(3),
    "bytes that are no model": lambda: session(b"rubbish"),
    "a file that is no model": lambda: session(saved("rubbish.onnx", b"rubbish")),
    "an empty file": lambda: session(saved("empty.onnx", b"")),
    "missing external data": with_lost_data,
    "an unknown operator": lambda: session(unary("y = Nothing(x)")),
    "an unregistered custom operator": lambda: session(SHIFT),
    "an undefined value": lambda: session(unary("y = Add(x, z)")),
    "an unknown attribute": lambda: session(unary("y = Relu <what = 1> (x)")),
    "too many inputs of a node": lambda: session(unary("y = Relu(x, x)")),
    "an operand of a wrong type": lambda: session(unary("y = Not(x)", "bool[N, M] y")),
    "operands of two types": lambda: session(unary("y = Add(x, w)", w=np.int64([1]))),
    "no fallback to the CPU": lambda: session(RELU, {"session.disable_cpu_ep_fallback": "1"}),
    "providers of a wrong form": lambda: ort.InferenceSession(
        RELU, None, [3], enable_fallback=False
    ),
    "too few provider options": lambda: ort.InferenceSession(
        RELU, None, ["a", "b"], [{}], enable_fallback=False
    ),
    "options of a wrong class": lambda: ort.InferenceSession(RELU, ort.RunOptions()),
    "a wrong log level": lambda: session(log_severity_level=9),
    "a wrong default log level": lambda: ort.set_default_logger_severity(9),
    "a log that cannot be called": lambda: ort.set_default_logger_callback(3),
    "a missing entry": lambda: options().get_session_config_entry("nothing"),
    "a missing entry of a run": lambda: ort.RunOptions().get_run_config_entry("nothing"),
    "an unknown setting of an arena": lambda: ort.OrtArenaCfg({"nothing": 1}),
    "an unknown kind of device": lambda: ort.OrtDevice.make("nothing", 0),
    "a missing library": lambda: options().register_custom_ops_library("./nothing.so"),
    "a library without operators": lambda: options().register_custom_ops_library("libm.so.6"),
    "a missing plugin": lambda: ort.register_execution_provider_library("a", "/nothing.so"),
    "an unknown plugin": lambda: ort.unregister_execution_provider_library("nothing"),
    "an unknown input of a binding": lambda: bound(lambda b: b.bind_cpu_input("z", X)),
    "an empty binding": lambda: bound(lambda b: None),
    "an address with no shape": lambda: bound(lambda b: b.bind_output("y", buffer_ptr=64)),
    "another session's binding": lambda: session().run_with_iobinding(session().io_binding()),
    "a value made directly": lambda: ort.OrtValue(X),
    "an update of another size": lambda: ort.OrtValue.ortvalue_from_numpy(X + 0).update_inplace(
        X[0]
    ),
    "a dense value as a sparse one": lambda: ort.OrtValue.ortvalue_from_numpy(X).as_sparse_tensor(),
    "an unrecorded assignment": lambda: session().get_provider_graph_assignment_info(),
    "no dynamic option": lambda: session().set_ep_dynamic_options({}),
    "a stream of the CPU": lambda: ort.get_ep_devices()[0].create_sync_stream(),
    "compatibility with no device": lambda: C.get_model_compatibility_for_ep_devices([], ""),
    "an empty model to compile": lambda: compiler(b""),
    "a missing model to compile": lambda: compiler("nothing.onnx").compile_to_bytes(),
    "an empty path to compile to": lambda: compiler().compile_to_file(""),
    "nothing compiled": lambda: compiler(flags=1).compile_to_bytes(),
    "a compiled file that exists": lambda: compiler(flags=2).compile_to_file(saved("e.onnx", b"")),
    "a stream that raises": lambda: compiler().compile_to_stream(lambda _: 1 / 0),
    "a second global pool": lambda: [ort.set_global_thread_pool_sizes(1, 1) for _ in "12"],  # last
}


def plain(value):
    if isinstance(value, np.ndarray):
        return value.tolist()
    return sorted(value) if isinstance(value, set) else int(value)


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except Exception as error:
        return {"failed": repr(error)}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    results = {name: outcome(function) for name, function in SNIPPETS.items()}
    if libraries := sys.argv[2:]:
        results |= {name: outcome(each, *libraries) for name, each in NATIVE_SNIPPETS.items()}
    results |= {name: raised(mistake) for name, mistake in MISTAKES.items()}
    results["build"] = ort.get_build_info()
    Path(sys.argv[1]).write_text(json.dumps(results, default=plain))
