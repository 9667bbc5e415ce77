"""InferenceSession."""

from __future__ import annotations

import concurrent.futures
import copy
import dataclasses
import os
import time
import traceback
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from linnet import _core, _providers
from linnet._binding import IOBinding, Target
from linnet._convert import shared_or_copied
from linnet._environment import Allocator, Environment, Path, Policy, default_environment
from linnet._files import Files
from linnet._options import Chooser, RunOptions, SessionOptions
from linnet._recipe import Recipe, source_of
from linnet._reports import ModelMetadata, NodeArg, NodePlacement, Placement, Step
from linnet._values import ElementType, OrtValue, memory_of
from linnet.errors import InvalidArgument, Unsupported

Feeds = Mapping[str, Any]
Names = Sequence[str] | None

_PICKLE_FORMAT = 1
_REBUILT = ("_recipe", "_built", "_native", "_steps", "_started", "_background")


class InferenceSession:
    """A model made ready to run. Any number of threads may run it at once.

    The first four arguments are those of ONNX Runtime's class. The rest are Linnet's:

    policy: a `Policy` or its name, or a function from the devices and model to those it prefers.
    devices: such as "cuda:0,cpu". Each must exist and work, and the CPU is used only if listed.
    device_options: such as {"cuda.tf32": True}.
    cpu_fallback: if false, a node that falls back to the CPU is an error.
    threads: by default, the cores that the process may use.
    plain: no fusion and no tuned kernel; slow, for checking results.
    fixed_dims: named input axes that will always have one size.
    allocators: the session's memory, each for its device and kind.
    sample_inputs: what `Policy.FASTEST` times.
    data_folder: where external data is, if not beside the model.
    """

    def __init__(
        self,
        path_or_bytes: Path | bytes | Any,
        sess_options: SessionOptions | None = None,
        providers: _providers.Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        policy: Policy | str | Chooser | None = None,
        devices: str | Sequence[str] | None = None,
        device_options: Mapping[str, Any] | None = None,
        cpu_fallback: bool = True,
        threads: int = 0,
        plain: bool = False,
        fixed_dims: Mapping[str, int] | None = None,
        allocators: Iterable[Allocator] = (),
        sample_inputs: Feeds | None = None,
        data_folder: Path | None = None,
        env: Environment | None = None,
        enable_fallback: bool = True,
        disabled_optimizers: Iterable[str] | None = None,
        read_config_from_model: bool = False,
    ) -> None:
        if not isinstance(sess_options, SessionOptions | None):
            raise TypeError(f"sess_options must be SessionOptions, not {sess_options!r}")
        if sess_options and sess_options.optimized_model_filepath:
            warnings.warn("Linnet writes nothing to optimized_model_filepath", stacklevel=2)
        recipe = Recipe(
            source_of(path_or_bytes),
            (sess_options or SessionOptions())._for_session(),
            _providers.pair_up(providers, provider_options),
            env or default_environment(),
            policy=policy,
            devices=devices if devices is None or isinstance(devices, str) else ",".join(devices),
            device_options=dict(device_options or {}),
            cpu_fallback=cpu_fallback,
            provider_fallback=enable_fallback,
            threads=threads,
            plain=plain,
            fixed_dims=dict(fixed_dims or {}),
            allocators=list(allocators),
            sample_inputs=dict(sample_inputs or {}),
            data_folder=None if data_folder is None else os.path.abspath(data_folder),
        )
        self._follow(recipe)

    def _follow(self, recipe: Recipe, files: Files | None = None) -> None:
        self._built, self._recipe = recipe.build(files), recipe
        self._native = self._built.native
        self._steps: list[Any] | None = [] if recipe.options.enable_profiling else None
        self._background: dict[int, concurrent.futures.Executor] = {}
        self._started = time.monotonic(), time.time_ns()

    # ---- Running ----

    def run(
        self, output_names: Names, input_feed: Feeds, run_options: RunOptions | None = None
    ) -> list[Any]:
        """The outputs of those names, or all for None, as arrays that the caller owns."""
        return self._native.run(output_names, input_feed, run_options, self._steps)

    def run_with_ort_values(
        self,
        output_names: Names,
        input_dict_ort_values: Feeds,
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        arguments = (output_names, input_dict_ort_values, run_options, self._steps)
        return [OrtValue(tensor) for tensor in self._native.run_tensors(*arguments, {})]

    def run_async(
        self,
        output_names: Names,
        input_feed: Feeds,
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs on another thread, which calls `callback(outputs, user_data, error_or_empty)`."""

        def work(names: Names, feeds: Feeds) -> None:
            try:
                outputs, error = self.run(names, feeds, run_options), ""
            except Exception as failure:
                outputs, error = [], str(failure) or repr(failure)
            try:
                callback(outputs, user_data, error)
            except Exception:
                traceback.print_exc()

        feeds = {name: shared_or_copied(value) for name, value in input_feed.items()}
        # Its threads end with the session, and do not survive a fork.
        fresh = concurrent.futures.ThreadPoolExecutor(thread_name_prefix="linnet")
        self._background.setdefault(os.getpid(), fresh).submit(work, copy.copy(output_names), feeds)

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        targets: dict[str, Target] = dict(iobinding._targets)
        if not targets:
            raise InvalidArgument("no output is bound")
        native = {
            name: target._tensor if isinstance(target, OrtValue) else target._native
            for name, target in targets.items()
            if target is not None
        }
        arguments = (list(targets), iobinding._inputs, run_options, self._steps, native)
        results = zip(targets.items(), self._native.run_tensors(*arguments), strict=True)
        iobinding._results = {
            name: target if isinstance(target, OrtValue) else OrtValue(tensor, target)
            for (name, target), tensor in results
        }

    def create_ortvalue_from_shape_and_type(
        self,
        shape: Sequence[int],
        element_type: ElementType,
        device_type: str,
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        allocator = memory_of(device_type, device_id, self.environment)
        return OrtValue.allocate(shape, element_type, allocator)

    def trim(self) -> None:
        """Gives back scratch memory and plans now, as being idle would."""
        self._native.trim()

    # ---- The model ----

    def get_inputs(self) -> list[NodeArg]:
        return list(self._built.inputs)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._built.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return list(self._built.overridables)

    def get_modelmeta(self) -> ModelMetadata:
        return self._built.metadata

    def get_session_options(self) -> SessionOptions:
        return copy.copy(self._recipe.options)

    # Libraries that wrap ONNX Runtime read these two.
    @property
    def _model_path(self) -> str | None:
        return self._recipe.source if isinstance(self._recipe.source, str) else None

    @property
    def _model_bytes(self) -> bytes | None:
        return self._recipe.source if isinstance(self._recipe.source, bytes) else None

    # ---- Devices ----

    @property
    def environment(self) -> Environment:
        return self._recipe.env

    @property
    def device(self) -> str:
        """What computes the results, such as "cuda:0 + cpu (avx2)"."""
        return self._native.device

    @property
    def threads(self) -> int:
        return self._native.threads

    def placement(self) -> Placement:
        """Each node's device, and why each preferred device declined it."""
        nodes, *rest = self._native.placement()
        return Placement([NodePlacement(*node) for node in nodes], *rest)

    def get_providers(self) -> list[str]:
        return list(self._built.providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return copy.deepcopy(self._built.providers)

    def set_providers(
        self,
        providers: _providers.Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """Compiles the model again. If that fails, the session stays as it was."""
        pairs = _providers.pair_up(providers, provider_options)
        recipe, files = self._recipe.for_files(self._built.files)
        self._follow(dataclasses.replace(recipe, providers=pairs, policy=None, devices=None), files)

    def disable_fallback(self) -> None:
        """Makes a provider's failure in `set_providers` an error. A failed run always is one."""
        self._recipe.provider_fallback = False

    def enable_fallback(self) -> None:
        self._recipe.provider_fallback = True

    # ---- Profiling ----

    def profile(self, input_feed: Feeds) -> list[Step]:
        """Runs the model once, and gives each step with its time."""
        steps: list[Any] = []
        self._native.run_tensors(None, input_feed, None, steps, {})
        return [Step(*step) for step in steps]

    def end_profiling(self) -> str:
        """Writes the trace that `enable_profiling` asked for. Gives its path, or "" if none."""
        if self._steps is None:
            return ""
        stamp = f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{time.time_ns() % 10**9:09}"
        path = f"{self._recipe.options.profile_file_prefix}_{stamp}.json"
        _core.write_profile(os.fsencode(path), self._steps, self._started[0], os.getpid())
        self._steps = None
        return path

    def get_profiling_start_time_ns(self) -> int:
        return self._started[1]

    # ---- Pickling ----

    def __getstate__(self) -> dict[str, Any]:
        """The recipe alone: the receiver compiles the model for its own machine."""
        others = {name: value for name, value in vars(self).items() if name not in _REBUILT}
        recipe, files = self._recipe.for_files(self._built.files)
        state = {"recipe": vars(recipe), "files": files.portable(), "attributes": others}
        return {"format": _PICKLE_FORMAT, **state}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.get("format") != _PICKLE_FORMAT:
            raise Unsupported(f"the session was pickled in a later format, {state.get('format')}")
        files = Files(**state["files"]) if "files" in state else None
        self._follow(Recipe(**state["recipe"]), files)
        vars(self).update(state["attributes"])

    def __repr__(self) -> str:
        source = self._model_path or f"{len(self._recipe.source)} bytes"
        return f"<linnet.InferenceSession of {source!r} on {self.device}>"
