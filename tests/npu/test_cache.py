"""Compiled blobs on disk."""

import concurrent.futures
import shutil

import pytest

from tests.npu import support
from tests.npu.support import DIGITS, assert_agrees, assert_whole, load
from tests.support import Graph, command

COMPILED, RECALLED = (1, 0), (0, 1)
RUN = "run", DIGITS, "--random-inputs", "--dim", "batch=1", "--device", "npu"


def entries(folder):
    return sorted(folder.glob("npu/*"))


@pytest.fixture
def use(driver, tmp_path):
    """Loads and runs a model. Gives the numbers of compiles and imports."""

    def use(seed=0, rows=2, cache=tmp_path, **options):
        g = Graph(seed=seed)
        model = g.model(g.MatMul(g.input("rows", 8), g.weights(8, 8)))
        ours = load(model, cache, fixed_dims={"rows": rows}, **options)
        assert_whole(ours)
        assert_agrees(ours, model, g.feeds(rows=rows))
        return driver.counts("compile", "import")

    return use


def test_a_second_load_leaves_the_entry_as_it_is(use, tmp_path):
    use()
    (entry,) = entries(tmp_path)
    written = entry.stat()
    use()
    assert entries(tmp_path) == [entry] and entry.stat().st_ino == written.st_ino


@support.standin_only
class TestOnTheTestDriver:
    def test_a_second_process_does_not_compile(self, driver, tmp_path):
        printed = set()
        for expected in COMPILED, RECALLED:
            done = command(*RUN, env={"LINNET_CACHE_DIR": str(tmp_path)})
            assert (done.returncode, driver.counts("compile", "import")) == (0, expected)
            printed.add(done.stdout)
        assert len(printed) == 1

    def test_weights_and_shapes_are_in_the_key(self, use):
        for expected in COMPILED, RECALLED:
            assert [use(), use(seed=1), use(rows=3)] == [expected] * 3

    @pytest.mark.parametrize("fact", ["device", "tiles", "driver", "compiler"])
    def test_the_device_and_its_software_are_in_the_key(self, use, driver, fact):
        assert use() == COMPILED
        driver.set(**{fact: 4})
        assert [use(), use()] == [COMPILED, RECALLED]

    @pytest.mark.parametrize("build_id", ["sha1", "none"])
    def test_an_upgrade_of_the_compiler_alone_is_noticed(self, driver, tmp_path, build_id):
        installed = tmp_path / "libnpu_driver_compiler.so"
        setting = {"LINNET_CACHE_DIR": str(tmp_path), "TEST_NPU_COMPILER": str(installed)}
        for build, expected in ("first", COMPILED), ("second", COMPILED), ("second", RECALLED):
            shutil.copy(support.DRIVER.parent / f"libnpu_compiler_{build_id}_{build}.so", installed)
            done = command(*RUN, env=setting)
            assert (done.returncode, driver.counts("compile", "import")) == (0, expected)

    def test_the_flags_that_the_driver_adds_are_in_the_key(self, use, monkeypatch):
        assert use() == COMPILED
        monkeypatch.setenv("ZE_INTEL_NPU_COMPILER_EXTRA_BUILD_FLAGS", 'NPU_TILES="2"')
        assert [use(), use()] == [COMPILED, RECALLED]

    @pytest.mark.parametrize(
        "damage",
        [
            pytest.param(lambda data: b"", id="empty"),
            pytest.param(lambda data: data[:-1], id="cut"),
            pytest.param(lambda data: data + b"\0", id="longer"),
            pytest.param(lambda data: data[:-2] + bytes([data[-2] ^ 1]) + data[-1:], id="one bit"),
            pytest.param(lambda data: data[:20] + b"\1" + data[21:], id="another format"),
        ],
    )
    def test_a_damaged_entry_is_rebuilt(self, use, tmp_path, damage):
        use()
        (entry,) = entries(tmp_path)
        entry.write_bytes(damage(entry.read_bytes()))
        assert [use(), use()] == [COMPILED, RECALLED]

    def test_another_model_s_entry_is_not_taken(self, use, tmp_path):
        use(), use(seed=1)
        first, second = entries(tmp_path)
        first.write_bytes(second.read_bytes())
        assert sorted([use(), use(seed=1)]) == [RECALLED, COMPILED]

    def test_a_blob_that_the_driver_refuses_is_rebuilt(self, use, driver):
        use()
        driver.set(import_fails=1)
        # It is offered to be used in place, and then to be copied.
        assert use() == (1, 2)

    @pytest.mark.parametrize(
        ("settings", "count"), [({}, 1), ({"graph": 12}, 0), ({"copies_blobs": 1}, 0)]
    )
    def test_a_driver_that_can_runs_the_blob_where_it_lies(self, settings, count, driver, tmp_path):
        driver.set(**settings)
        for _ in range(2):
            assert_agrees(load(DIGITS, tmp_path, fixed_dims={"batch": 1}), DIGITS, support.images())
        assert driver.counts("compile", "import", "blob in place") == (1, 1, count)

    def test_it_can_be_turned_off(self, use, tmp_path):
        assert [use(device_options={"npu.cache": False}) for _ in range(2)] == [COMPILED] * 2
        assert not entries(tmp_path)

    def test_a_folder_that_cannot_be_made_only_costs_a_compile(self, use, tmp_path):
        (tmp_path / "file").touch()
        assert [use(cache=tmp_path / "file/cache") for _ in range(2)] == [COMPILED] * 2

    def test_racing_processes_leave_one_whole_entry(self, driver, tmp_path):
        def run(_=None):
            return command(*RUN, env={"LINNET_CACHE_DIR": str(tmp_path)}).returncode

        with concurrent.futures.ThreadPoolExecutor(3) as pool:
            assert list(pool.map(run, range(3))) == [0] * 3
        driver.events()
        assert (run(), driver.counts("compile", "import")) == (0, RECALLED)
        assert len(entries(tmp_path)) == 1
