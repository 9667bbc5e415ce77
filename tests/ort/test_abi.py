"""Our declarations of the ABI against the real headers, and the library's outside."""

import ctypes as c
import re
import subprocess

import pytest

from tests.ort.support import HEADERS, OURS, needs_headers
from tests.support import BUILD
from tools import ort_table, schema_table

pytestmark = pytest.mark.release_only
DECLARATIONS = [ort_table.SOURCE / "abi.h", ort_table.SOURCE / "ep_abi.h"]


def without_comments(path):
    return re.sub(r"/\*.*?\*/|//[^\n]*", "", path.read_text(), flags=re.S)


def same_field(struct, ours, name):
    a, b = (f"__typeof__((({s} *)0)->{name})" for s in (struct, ours))
    same = f"offsetof({struct}, {name}) == offsetof({ours}, {name})"
    return f'_Static_assert({same} && __builtin_types_compatible_p({a}, {b}), "{struct}.{name}");'


def checks():
    """Declares each of our structs again beside the real one, up to the headers' version."""
    real = "".join(without_comments(path) for path in HEADERS.glob("onnxruntime_*c_api.h"))
    known = set(re.findall(r"\w+", real)) | {"Release" + n for n in re.findall(r"\((\w+)\)", real)}
    ours = "".join(without_comments(path) for path in DECLARATIONS)
    structs = {
        name: [(re.search(r"\(\*(\w+)\)|(\w+)$", f.strip()), f) for f in body.split(";")[:-1]]
        for name, body in re.findall(r"struct (\w+) \{([^#}]*)\}", ours)
    }
    fields = {n: [(m[1] or m[2], text) for m, text in rows] for n, rows in structs.items()}
    for table, path in ort_table.TABLES.items():
        fields[table] = [
            (s.name, f"{s.result} (*{s.name}){s.parameters}") for s in ort_table.slots(path)
        ]
    lines = []
    for struct, rows in fields.items():
        old = [(name, text) for name, text in rows if name in known]
        assert old == rows[: len(old)]
        lines.append(f"typedef struct {{ {''.join(text + ';' for _, text in old)} }} Our{struct};")
        lines += [same_field(struct, f"Our{struct}", name) for name, _ in old]
        if struct in ort_table.TABLES:
            lines.append(f'_Static_assert(sizeof({struct}) == sizeof(Our{struct}), "{struct}");')
    for body in re.findall(r"enum \w+ \{(.*?)\}", ours, re.S):
        lines.append(f"enum {{ {re.sub(r'[A-Z][A-Za-z_0-9]+', lambda m: 'Our' + m[0], body)} }};")
        names = [name for name in re.findall(r"[A-Z]\w+", body) if name in known]
        lines += [f'_Static_assert((int){n} == (int)Our{n}, "{n}");' for n in names]
    return lines


def compile_checks(lines):
    head = ["#include <stddef.h>", "#include <onnxruntime_c_api.h>"]
    text = "\n".join([*head, "typedef enum OrtSparseIndicesFormat OrtSparseIndicesFormat;", *lines])
    line = ["cc", "-fsyntax-only", "-isystem", HEADERS, "-xc", "-"]
    return subprocess.run(line, input=text, capture_output=True, text=True)


@needs_headers
def test_slots_signatures_layouts_and_numbers_are_the_real_ones():
    lines = checks()
    assert len(lines) > 600
    done = compile_checks(lines)
    assert done.returncode == 0, done.stderr[:3000]
    wrong = [
        line.replace("(*Alloc)(OrtAllocator *self, size_t", "(*Alloc)(OrtAllocator *self, int")
        for line in lines
    ]
    assert "OrtAllocator.Alloc" in compile_checks(wrong).stderr


@pytest.fixture(scope="module")
def get_api():
    library = c.CDLL(str(OURS / "libonnxruntime.so"))
    library.OrtGetApiBase.restype = c.POINTER(c.c_void_p)
    return c.CFUNCTYPE(c.POINTER(c.c_void_p), c.c_uint32)(library.OrtGetApiBase()[0])


def test_every_version_gets_a_table_with_no_null_slot(get_api):
    names = [slot.name for slot in ort_table.slots(ort_table.TABLES["OrtApi"])]
    assert all(get_api(version) for version in range(1, 33))
    assert not get_api(0) and not get_api(1000)
    api = get_api(1)
    assert all(api[: len(names) + 60])
    for table, path in list(ort_table.TABLES.items())[1:]:
        inner = c.CFUNCTYPE(c.POINTER(c.c_void_p))(api[names.index("Get" + table[3:])])()
        assert all(inner[: len(ort_table.slots(path)) + 60])


def test_what_is_not_offered_says_its_name(get_api):
    api, absent = get_api(1), ort_table.not_offered(BUILD)
    slots = ort_table.slots(ort_table.TABLES["OrtApi"])
    refusing = [(i, s.name) for i, s in enumerate(slots) if s.kind == "CALL" and s.name in absent]
    assert "CreateOpaqueValue" in dict(refusing).values()
    for index, name in refusing:
        status = c.CFUNCTYPE(c.c_void_p)(api[index])()
        assert c.CFUNCTYPE(c.c_int, c.c_void_p)(api[1])(status) == 9
        assert name.encode() in c.CFUNCTYPE(c.c_char_p, c.c_void_p)(api[2])(status)


@pytest.mark.parametrize("release", ["1.11.1", "1.17.3", "1.18.0", "1.24.2", "1.31.1"])
def test_a_program_linked_against_any_release_loads(tmp_path, release):
    (tmp_path / "old.c").write_text("void *OrtGetApiBase(void) { return 0; }")
    (tmp_path / "old.map").write_text(f"VERS_{release} {{ global: OrtGetApiBase; }};")
    (tmp_path / "main.c").write_text(
        "void *OrtGetApiBase(void); int main() { return !OrtGetApiBase(); }"
    )
    name = "libonnxruntime.so." + (release if int(release.split(".")[1]) <= 18 else "1")
    old = f"cc -shared -fPIC old.c -Wl,--version-script=old.map,-soname,{name} -o old.so"
    subprocess.run(f"{old} && cc main.c old.so -o main", shell=True, cwd=tmp_path, check=True)
    done = subprocess.run([tmp_path / "main"], env={"LD_LIBRARY_PATH": OURS}, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


def test_it_exports_no_c_plus_plus_names():
    listing = ["nm", "-D", "--defined-only", "-j", OURS / "libonnxruntime.so"]
    names = subprocess.check_output(listing, text=True).split()
    assert "OrtGetApiBase" in names
    assert [name for name in names if not name.startswith(("Ort", "linnet_", "VERS_"))] == []


def test_the_generated_tables_are_current():
    assert ort_table.PAGE.read_text() == ort_table.page(BUILD), "run python -m tools.ort_table"
    assert schema_table.TABLE.read_text() == schema_table.table(), (
        "run python -m tools.schema_table"
    )
