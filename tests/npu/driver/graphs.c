/* The NPU's extensions. Their layouts are written here a second time, by offset and slot number, so
 * that a slip in the provider's declarations is not repeated. */
#include "driver.h"

#include "platform/clock.h"
#include "platform/files.h"
#include "platform/libc.h"
#include "platform/libraries.h"
#include "platform/memory.h"

#include <stdio.h>

#ifndef _WIN32
#include <sys/mman.h>
#endif

#define OK ZE_RESULT_SUCCESS
#define FIELD(type, of, offset) (*(type *)((char *)(of) + (offset)))
#define HAS_TAG(of, tag) ((of) && FIELD(uint32_t, of, 0) == (tag) && !FIELD(void *, of, 8))

enum {
    PAGE = 4096,
    NATIVE_BLOB = 1,
    IR = 2,
    COMPILER_MAJOR = 7,
    HEADER = 8,
    NEWEST_AGREED = 14,
    PERSISTENT = 4
};

static _Thread_local const char *build_log = "";

static uint32_t compiler_version(void) {
    return setting("compiler", 21) << 16 | setting("compiler_major", COMPILER_MAJOR);
}

/* The compiler's build and the flags that the driver adds. No call of the driver tells of either.
 */
static uint32_t compiler_stamp(void) {
    static const char *build;
    const char *path = getenv("TEST_NPU_COMPILER");
    if (!build && path)
        build = (const char *)(uintptr_t)os_library_find(os_library_open(path, 0),
                                                         "test_compiler_build");
    const char *texts[] = {build, getenv("ZE_INTEL_NPU_COMPILER_EXTRA_BUILD_FLAGS")};
    uint32_t stamp = 0;
    for (size_t i = 0; i < 2; i++)
        for (const char *at = texts[i]; at && *at; at++)
            stamp = stamp * 31 + (uint8_t)*at;
    return stamp;
}

static ze_result_t describe_compiler(void *device, void *p) {
    ENTER;
    compiler_stamp();
    REQUIRE(unwrap(device, DEVICE) && HAS_TAG(p, 1));
    FIELD(uint32_t, p, 16) = ZE_MAKE_VERSION(1u, setting("graph", NEWEST_AGREED));
    FIELD(uint32_t, p, 20) = compiler_version();
    FIELD(uint32_t, p, 24) = setting("no_compiler", 0) ? NATIVE_BLOB : IR;
    FIELD(uint32_t, p, 28) = setting("opset", 11);
    return OK;
}

/* ---- Compiling. A blob is the container itself, the compiler's stamp, and perhaps zeros. ---- */

static ze_result_t check_container(const char *bytes, size_t size) {
    uint32_t start[2];
    uint64_t xml_size, weights_size;
    REQUIRE(bytes && size >= HEADER + 2 * sizeof xml_size);
    memcpy(start, bytes, sizeof start);
    memcpy(&xml_size, bytes + HEADER, sizeof xml_size);
    size_t rest = size - HEADER - 2 * sizeof xml_size;
    REQUIRE(start[0] == compiler_version() && start[1] == 2 && xml_size <= rest);
    memcpy(&weights_size, bytes + HEADER + sizeof xml_size + xml_size, sizeof weights_size);
    REQUIRE(weights_size == rest - xml_size);
    return OK;
}

static size_t container_size(const void *desc) {
    size_t size = FIELD(size_t, desc, 24), end = HEADER;
    if (FIELD(uint32_t, desc, 16) != NATIVE_BLOB)
        return size;
    for (int section = 0; section < 2 && end + sizeof(uint64_t) <= size; section++) {
        uint64_t length;
        memcpy(&length, FIELD(char *, desc, 32) + end, sizeof length);
        end += sizeof length + (length < size ? length : size);
    }
    return end + sizeof(uint32_t) <= size ? end : 0;
}

static message hand_to_worker(message_kind kind, const void *desc) {
    size_t size = container_size(desc);
    char *bytes = FIELD(char *, desc, 32);
    uint32_t number = setting("opset", 11) | (setting("float16", 0) ? ROUNDS_TO_FLOAT16 : 0);
    return check_container(bytes, size) == OK
               ? ask_worker((message){kind, number, size - HEADER, bytes + HEADER})
               : (message){REFUSED};
}

static ze_result_t check_flags(const object *graph, const char *given) {
    static const char *const layouts[] = {"", "C", "NC", "CHW", "NCHW", "NCDHW"};
    char *expected = zeros(64 * (graph->argument_count + 2)), *out = expected;
    for (uint32_t list = 0; list < 4; list++) {
        out += sprintf(out, "%s--%s_%s=\"", list ? " " : "", list / 2 ? "outputs" : "inputs",
                       list % 2 ? "layouts" : "precisions");
        size_t index = 0;
        for (const argument *a = graph->arguments; a < graph->arguments + graph->argument_count;
             a++) {
            if (a->is_output != list / 2)
                continue;
            out += sprintf(out, "%s%zu:%s", index ? " " : "", index,
                           list % 2 ? layouts[a->rank] : a->precision);
            index++;
        }
        *out++ = '"';
    }
    ze_result_t result =
        strcmp(given, expected) != 0 ? breach("the flags should be %s", expected) : OK;
    free(expected);
    return result;
}

/* Whether the XML has a layer of each type that the setting "refuses" lists, as in "Tanh+Erf". */
static bool is_refused(const char *container) {
    const char *settings = getenv("TEST_NPU"),
               *types = settings ? strstr(settings, "refuses=") : NULL;
    const char *xml = container + HEADER + sizeof(uint64_t);
    uint64_t size;
    memcpy(&size, container + HEADER, sizeof size);
    for (const char *at = types ? strchr(types, '=') : ""; *at == '=' || *at == '+';) {
        char wanted[80];
        int length = (int)strcspn(++at, "+ ");
        if (!os_find_bytes(xml, size, wanted,
                           (size_t)snprintf(wanted, sizeof wanted, "type=\"%.*s\"", length, at)))
            return false;
        at += length;
    }
    return types;
}

static ze_result_t check_persistent(const void *desc) {
    REQUIRE(FIELD(uint32_t, desc, 16) == NATIVE_BLOB && setting("graph", NEWEST_AGREED) >= 13);
    REQUIRE(FIELD(uintptr_t, desc, 32) % PAGE == 0 && FIELD(size_t, desc, 24) % PAGE == 0);
    if (setting("copies_blobs", 0))
        return ZE_RESULT_ERROR_UNSUPPORTED_ALIGNMENT;
    note("blob in place");
    return OK;
}

/* The compile of a test that names a file in TEST_NPU_GATE lasts for as long as that exists. */
static void wait_at_gate(void) {
    const char *gate = getenv("TEST_NPU_GATE");
    if (gate) {
        ENTER;
        note("at the gate");
    }
    while (gate && os_path_exists(gate))
        os_sleep(1e-3);
}

static ze_result_t create_graph(void *handle, void *device, const void *desc, object **out) {
    wait_at_gate();
    ENTER;
    object *context = unwrap(handle, ZE_CONTEXT);
    REQUIRE(context && unwrap(device, DEVICE) && HAS_TAG(desc, 0xe) && FIELD(char *, desc, 40));
    uint32_t format = FIELD(uint32_t, desc, 16), flags = FIELD(uint32_t, desc, 48);
    const char *source = FIELD(char *, desc, 32);
    REQUIRE(source && (format == NATIVE_BLOB || format == IR) &&
            (flags <= 1 || flags == PERSISTENT));
    build_log = "";
    MAY_FAIL(context);
    ze_result_t objection = flags == PERSISTENT ? check_persistent(desc) : OK;
    if (objection)
        return objection;
    note(format == IR ? "compile" : "import");
    if (setting(format == IR ? "compile_fails" : "import_fails", 0) ||
        (format == IR && is_refused(source))) {
        build_log = "[ERROR] no tiling fits\nin the scratch memory";
        return ZE_RESULT_ERROR_UNKNOWN;
    }
    uint32_t stamp = compiler_stamp();
    size_t size = container_size(desc);
    if (format == NATIVE_BLOB && memcmp(source + size, &stamp, sizeof stamp) != 0)
        return breach("the blob is from another build of the compiler, or from other flags");
    message reply = hand_to_worker(LOAD, desc);
    if (!reply.bytes)
        return ZE_RESULT_ERROR_UNSUPPORTED_FEATURE;
    object *graph = *out = make(GRAPH, context);
    graph->model = reply.number;
    graph->arguments = (argument *)reply.bytes;
    graph->argument_count = reply.size / sizeof(argument);
    graph->bound = zeros(graph->argument_count * sizeof *graph->bound);
    graph->size = size + sizeof stamp;
    graph->bytes = memcpy(zeros(graph->size), source, size);
    memcpy(graph->bytes + size, &stamp, sizeof stamp);
    graph->borrowed = format == NATIVE_BLOB ? source : NULL;
    return format == IR ? check_flags(graph, FIELD(char *, desc, 40)) : OK;
}

static ze_result_t destroy_graph(void *handle) {
    ENTER;
    object *graph = find(handle, GRAPH);
    REQUIRE(graph && (!graph->borrowed || memcmp(graph->borrowed, graph->bytes, graph->size) == 0));
    free(ask_worker((message){UNLOAD, graph->model}).bytes);
    return destroy(graph);
}

static ze_result_t get_log(void *graph, uint32_t *size, char *text) {
    ENTER;
    REQUIRE(!graph && (!text || *size > strlen(build_log)));
    *size = (uint32_t)strlen(build_log) + 1;
    if (text)
        memcpy(text, build_log, *size);
    return OK;
}

static ze_result_t get_blob(void *handle, size_t *size, const char **bytes) {
    ENTER;
    const object *graph = find(handle, GRAPH);
    REQUIRE(graph);
    MAY_FAIL(graph);
    *size = graph->size;
    *bytes = graph->bytes;
    return OK;
}

static ze_result_t create_query(void *handle, void *device, const void *desc, object **out) {
    ENTER;
    object *context = unwrap(handle, ZE_CONTEXT);
    REQUIRE(context && unwrap(device, DEVICE) && HAS_TAG(desc, 0xe) && FIELD(char *, desc, 40));
    REQUIRE(FIELD(uint32_t, desc, 16) == IR);
    MAY_FAIL(context);
    note("query");
    message reply = setting("query_fails", 0) ? (message){REFUSED} : hand_to_worker(CHECK, desc);
    if (!reply.bytes)
        return ZE_RESULT_ERROR_UNKNOWN;
    object *query = *out = make(QUERY, context);
    query->bytes = zeros(reply.size);
    char *rest = NULL;
    for (char *type = strtok_r(reply.bytes, " ", &rest); type; type = strtok_r(NULL, " ", &rest)) {
        const char *name = strtok_r(NULL, "\n", &rest);
        if (!has_setting("unsupported", type))
            query->size += (size_t)sprintf(query->bytes + query->size, "<%s>", name);
    }
    free(reply.bytes);
    return OK;
}

/* The answer has no terminator. */
static ze_result_t read_query(void *handle, size_t *size, char *text) {
    ENTER;
    const object *query = find(handle, QUERY);
    REQUIRE(query && (!text || *size >= query->size));
    MAY_FAIL(query);
    *size = query->size;
    if (text)
        memcpy(text, query->bytes, *size);
    return OK;
}

static ze_result_t destroy_query(void *query) {
    ENTER;
    return destroy(find(query, QUERY));
}

/* ---- Running ---- */

static ze_result_t describe_graph(void *handle, void *p) {
    ENTER;
    const object *graph = find(handle, GRAPH);
    REQUIRE(graph && HAS_TAG(p, 0x10));
    MAY_FAIL(graph);
    FIELD(uint32_t, p, 16) = (uint32_t)graph->argument_count;
    FIELD(uint32_t, p, 20) = setting("initialize_in_list", 0) ? 1 : 2;
    return OK;
}

static bool is_narrowed(const argument *a) {
    return setting("narrow", 0) && strcmp(a->precision, "I64") == 0;
}

static ze_result_t describe_argument(void *handle, uint32_t index, void *p) {
    static const char *const codes[] = {[1] = "FP32", "FP16", "U16",          "U8",          "I32",
                                        "I16",        "I8",   [0xe] = "BOOL", [0x11] = "I64"};
    ENTER;
    const object *graph = find(handle, GRAPH);
    REQUIRE(graph && index < graph->argument_count && HAS_TAG(p, 0xd));
    MAY_FAIL(graph);
    const argument *a = &graph->arguments[index];
    memset((char *)p + 16, 0, 8776 - 16);
    FIELD(uint32_t, p, 272) = a->is_output;
    for (uint32_t axis = 0; axis < 5; axis++)
        FIELD(uint32_t, p, 276 + 4 * axis) = axis < a->rank ? a->dims[axis] : 1;
    for (uint32_t code = 0; code < sizeof codes / sizeof *codes; code++)
        if (codes[code] && strcmp(codes[code], a->precision) == 0)
            FIELD(uint32_t, p, 296) = code;
    FIELD(uint32_t, p, 304) = is_narrowed(a) ? 5 : FIELD(uint32_t, p, 296);
    FIELD(uint32_t, p, 320) = a->rank;
    FIELD(uint32_t, p, 276) += setting("wrong_shapes", 0);
    return OK;
}

static ze_result_t initialize(void *handle) {
    ENTER;
    object *graph = find(handle, GRAPH);
    REQUIRE(graph && !graph->is_initialized && !setting("initialize_in_list", 0));
    MAY_FAIL(graph);
    graph->is_initialized = true;
    return OK;
}

static const object *memory_for(const object *graph, size_t index, const char *data) {
    size_t size = graph->arguments[index].size >> is_narrowed(&graph->arguments[index]);
    for (const object *o = objects; o; o = o->next)
        if (o->kind == MEMORY && o->parent == graph->parent && data >= o->bytes &&
            data + size <= o->bytes + o->size)
            return o;
    return NULL;
}

static ze_result_t set_argument(void *handle, uint32_t index, char *data) {
    ENTER;
    object *graph = find(handle, GRAPH);
    REQUIRE(graph && index < graph->argument_count && (uintptr_t)data % 64 == 0);
    const object *memory = memory_for(graph, index, data);
    REQUIRE(memory && !(memory->is_write_combined && graph->arguments[index].is_output));
    MAY_FAIL(graph);
    graph->bound[index] = (bound_argument){data, memory->serial};
    return OK;
}

static ze_result_t append(object *list, object *graph, bool initializes) {
    REQUIRE(list && graph && list->parent == graph->parent && !list->is_closed && !list->graph);
    REQUIRE(graph->is_initialized != initializes);
    MAY_FAIL(list);
    list->graph = graph;
    list->initializes = initializes;
    size_t size = graph->argument_count * sizeof *graph->bound;
    list->bound = memcpy(zeros(size), graph->bound, size);
    note(initializes ? "record initialization" : "record");
    return OK;
}

static ze_result_t append_initialize(void *list, void *graph, void *event, uint32_t count,
                                     void *waits) {
    ENTER;
    REQUIRE(!event && !count && !waits && setting("initialize_in_list", 0));
    return append(unwrap(list, LIST), find(graph, GRAPH), true);
}

static ze_result_t append_execute(void *list, void *graph, void *profile, void *event,
                                  uint32_t count, void *waits) {
    ENTER;
    REQUIRE(!profile && !event && !count && !waits);
    return append(unwrap(list, LIST), find(graph, GRAPH), false);
}

/* Between the list's memory and a message's bytes. Gives the size of those. */
static size_t exchange(const object *list, bool outputs, char *bytes) {
    size_t size = 0;
    for (size_t i = 0; i < list->graph->argument_count; i++) {
        const argument *a = &list->graph->arguments[i];
        if (a->is_output != outputs)
            continue;
        char *memory = list->bound[i].data;
        if (bytes && !is_narrowed(a))
            memcpy(outputs ? memory : bytes + size, outputs ? bytes + size : memory, a->size);
        for (size_t at = 0; bytes && is_narrowed(a) && at < a->size; at += sizeof(int64_t)) {
            if (outputs)
                memcpy(memory + at / 2, bytes + size + at, sizeof(int32_t));
            else
                memcpy(bytes + size + at, &(int64_t){FIELD(int32_t, memory, at / 2)},
                       sizeof(int64_t));
        }
        size += a->size;
    }
    return size;
}

ze_result_t run_list(object *list) {
    object *graph = list->graph;
    graph->is_initialized |= list->initializes;
    if (list->initializes)
        return OK;
    for (size_t i = 0; i < graph->argument_count; i++) {
        const object *memory = memory_for(graph, i, list->bound[i].data);
        REQUIRE(memory && memory->serial == list->bound[i].memory);
    }
    message request = {RUN, graph->model, exchange(list, false, NULL)};
    exchange(list, false, request.bytes = zeros(request.size));
    message reply = ask_worker(request);
    exchange(list, true, reply.bytes);
    free(request.bytes);
    free(reply.bytes);
    note("execute");
    return reply.kind == DONE ? OK : ZE_RESULT_ERROR_UNKNOWN;
}

/* ---- The context extension ---- */

static ze_result_t set_context_options(void *handle, void *p) {
    ENTER;
    const object *context = unwrap(handle, ZE_CONTEXT);
    REQUIRE(context && HAS_TAG(p, 1) && FIELD(uint32_t, p, 16) <= 1);
    MAY_FAIL(context);
    note(FIELD(uint32_t, p, 16) ? "idle on" : "idle off");
    return OK;
}

static ze_result_t release_memory(void *handle) {
    ENTER;
    const object *context = unwrap(handle, ZE_CONTEXT);
    REQUIRE(context);
    MAY_FAIL(context);
    note("release memory");
    return OK;
}

/* ---- Finding the tables ---- */

typedef void slot(void);

/* It ends where a page that cannot be read begins. */
static slot **graph_table(unsigned minor) {
    static slot *const slots[] = {[1] = (slot *)destroy_graph,     [4] = (slot *)set_argument,
                                  [5] = (slot *)append_initialize, [6] = (slot *)append_execute,
                                  [8] = (slot *)describe_compiler, [11] = (slot *)describe_argument,
                                  [13] = (slot *)destroy_query,    [14] = (slot *)read_query,
                                  [15] = (slot *)get_log,          [16] = (slot *)create_graph,
                                  [17] = (slot *)create_query,     [20] = (slot *)get_blob,
                                  [21] = (slot *)describe_graph,   [22] = (slot *)initialize};
    static slot **tables[3];
    static const size_t lengths[] = {23, 25, 29};
    size_t kind = (size_t)(minor > 10) + (minor > 11);
    if (tables[kind])
        return tables[kind];
    char *pages = os_map_pages((size_t)2 * PAGE);
#ifdef _WIN32
    if (!pages || !VirtualProtect(pages + PAGE, PAGE, PAGE_NOACCESS, &(DWORD){0}))
#else
    if (!pages || mprotect(pages + PAGE, PAGE, PROT_NONE))
#endif
        abort();
    return tables[kind] = memcpy((slot **)(pages + PAGE) - lengths[kind], slots, sizeof slots);
}

static ze_result_t hand_out(const char *name, unsigned minor, void **table) {
    static slot *context_table[] = {(slot *)set_context_options, (slot *)release_memory};
    if (strcmp(name, "ZE_extension_context_npu") == 0) {
        REQUIRE(setting("context_extension", 1));
        *table = context_table;
    } else if (strcmp(name, "ZE_extension_graph") == 0) {
        *table = graph_table(minor);
    } else {
        return ZE_RESULT_ERROR_UNSUPPORTED_FEATURE;
    }
    return OK;
}

static ze_result_t broker(void *driver, void *p) {
    ENTER;
    REQUIRE(unwrap(driver, DRIVER) && HAS_TAG(p, 1));
    uint32_t version = FIELD(uint32_t, p, 24), minor = version & 0xffff;
    REQUIRE(version >> 16 == 1 && minor <= setting("graph", NEWEST_AGREED) &&
            minor <= NEWEST_AGREED);
    note("brokered");
    return hand_out(FIELD(char *, p, 16), minor, FIELD(void **, p, 32));
}

ze_result_t get_extension(ze_driver_handle_t driver, const char *name, void **table) {
    static slot *broker_table[] = {(slot *)broker};
    ENTER;
    REQUIRE(find(driver, DRIVER));
    if (!setting("broker", 0))
        return hand_out(name, setting("graph", NEWEST_AGREED), table);
    if (strcmp(name, "ZE_extension_driver_npu") != 0)
        return ZE_RESULT_ERROR_UNSUPPORTED_FEATURE;
    *table = broker_table;
    return OK;
}

ze_result_t list_extensions(ze_driver_handle_t driver, uint32_t *count,
                            ze_driver_extension_properties_t *all) {
    ENTER;
    REQUIRE(find(driver, DRIVER));
    ze_driver_extension_properties_t listed[5] = {
        {"ZE_extension_graph_1_2", ZE_MAKE_VERSION(1, 2)},
        {"ZE_extension_graph", ZE_MAKE_VERSION(1u, setting("graph", NEWEST_AGREED))},
        {"ZE_extension_graph_1_5", ZE_MAKE_VERSION(1, 5)}};
    uint32_t total = 3;
    if (setting("context_extension", 1))
        listed[total++] = (ze_driver_extension_properties_t){"ZE_extension_context_npu", 1 << 16};
    if (setting("broker", 0))
        listed[total++] = (ze_driver_extension_properties_t){"ZE_extension_driver_npu", 1 << 16};
    if (!all || *count > total)
        *count = total;
    if (all)
        memcpy(all, listed, *count * sizeof *all);
    return OK;
}
