#include "base/ort_settings.h"

#include "base/status.h"
#include "base/text.h"
#include "base/thread_pool.h"
#include "platform/process.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* Python's module has only the public way to make a status. */
#define REFUSE(...) refuse(LINNET_INVALID_ARGUMENT, __VA_ARGS__)

static PRINTF_LIKE(2, 3) linnet_status *refuse(linnet_code code, const char *format, ...) {
    va_list args;
    va_start(args, format);
    char *text = text_vformat(format, args);
    va_end(args);
    linnet_status *status = linnet_status_create(code, text ? text : "an option is not valid");
    free(text);
    return status;
}

/* Reads the number at `*at`, and steps over it. */
static bool take_number(const char **at, int *number) {
    char *end;
    long long read = strtoll(*at, &end, 10);
    bool is_valid = end != *at && read >= INT_MIN && read <= INT_MAX;
    *at = end;
    *number = is_valid ? (int)read : 0;
    return is_valid;
}

/* A file of variables that was saved on Windows leaves a carriage return after each. */
static bool is_number(const char *text, int *number) {
    return take_number(&text, number) && !text[strspn(text, " \t\r\n")];
}

/* ---- Entries that stand for a function ---- */

static const char NUMBER[] = "", BOOLEAN[] = "0, 1, false, true";

static const struct {
    const char *name;
    ort_alias alias;
    const char *words; /* NUMBER, or the choices; null for any text */
} ALIASES[] = {
    {"intra_op_num_threads", ORT_ALIAS_THREADS, NUMBER},
    {"use_per_session_threads", ORT_ALIAS_PER_SESSION_THREADS, BOOLEAN},
    {"enable_cpu_mem_arena", ORT_ALIAS_CPU_ARENA, BOOLEAN},
    {"enable_mem_pattern", ORT_ALIAS_MEMORY_PATTERN, BOOLEAN},
    {"execution_mode", ORT_ALIAS_EXECUTION_MODE,
     "sequential, parallel, ort_sequential, ort_parallel"},
    {"log_severity_level", ORT_ALIAS_LOG_LEVEL, NUMBER},
    {"log_id", ORT_ALIAS_LOG_ID},
    {"enable_profiling", ORT_ALIAS_PROFILE_PREFIX},
    {"optimized_model_filepath", ORT_ALIAS_OPTIMIZED_PATH},
    {"inter_op_num_threads", ORT_ALIAS_WITHOUT_EFFECT, NUMBER},
    {"log_verbosity_level", ORT_ALIAS_WITHOUT_EFFECT, NUMBER},
    {"use_deterministic_compute", ORT_ALIAS_WITHOUT_EFFECT, BOOLEAN},
    {"graph_optimization_level", ORT_ALIAS_WITHOUT_EFFECT,
     "disable_all, enable_basic, enable_extended, enable_layout, enable_all"},
};

/* Wherever the choice matters, the words mean 0 and 1 in turn. */
static linnet_status *read_choice(linnet_property entry, const char *words, int *number) {
    for (const char *at = words; *at; at += strspn(at, ", "), *number ^= 1) {
        size_t length = strcspn(at, ",");
        if (strlen(entry.value) == length &&
            text_same_prefix_ignoring_case(at, entry.value, length))
            return NULL;
        at += length;
    }
    return REFUSE("%s is one of %s, not '%s'", entry.key, words, entry.value);
}

static const char *after(const char *prefix, const char *key) {
    return strncmp(key, prefix, strlen(prefix)) == 0 ? key + strlen(prefix) : NULL;
}

linnet_status *ort_read_alias(linnet_property entry, ort_alias *alias, int *number) {
    const char *name = after("session.", entry.key);
    *alias = ORT_ALIAS_NONE;
    *number = 0;
    for (size_t i = 0; name && i < COUNT_OF(ALIASES); i++) {
        if (strcmp(ALIASES[i].name, name) != 0)
            continue;
        *alias = ALIASES[i].alias;
        if (ALIASES[i].words != NUMBER)
            return ALIASES[i].words ? read_choice(entry, ALIASES[i].words, number) : NULL;
        if (!is_number(entry.value, number))
            return REFUSE("%s is a whole number, not '%s'", entry.key, entry.value);
    }
    return NULL;
}

/* ---- The other entries ---- */

static const char COPY_FILES[] = "linnet.copy_files", SHARE_WEIGHTS[] = "linnet.share_weights";

static bool is(const char *text, const char *word) {
    return strcmp(text, word) == 0;
}

/* Linnet's other entries are for providers. */
static bool is_for_session(const char *key) {
    return is(key, COPY_FILES) || is(key, SHARE_WEIGHTS);
}

/* As in ONNX Runtime, a switch is on only for "1", and a bad duration means the default. */
linnet_status *ort_settings_read(ort_settings *s, linnet_property entry) {
    const char *key = entry.key;
    bool on = is(entry.value, "1");
    int microseconds;
    if (is_for_session(key) && !on && !is(entry.value, "0"))
        return REFUSE("%s is 0 or 1, not '%s'", key, entry.value);
    if (is(key, COPY_FILES))
        s->copy_files = on ? LINNET_COPY_ALWAYS : LINNET_COPY_NEVER;
    if (is(key, SHARE_WEIGHTS))
        s->sharing = on ? ORT_SWITCH_ON : ORT_SWITCH_OFF;
    if (is(key, "session.model_external_initializers_file_folder_path") && *entry.value)
        s->data_folder = entry.value;
    if (is(key, "session.intra_op_thread_affinities"))
        s->affinities = entry.value;
    if (is(key, "session.intra_op.spin_duration_us") && is_number(entry.value, &microseconds) &&
        microseconds >= 0)
        s->spin_seconds = microseconds ? microseconds * 1e-6 : -1;
    s->never_spins |= !on && is(key, "session.intra_op.allow_spinning");
    s->flushes_denormals |= on && is(key, "session.set_denormal_as_zero");
    s->strict_shapes |= on && is(key, "session.strict_shape_type_inference");
    s->no_cpu_fallback |= on && is(key, "session.disable_cpu_ep_fallback");
    s->uses_env_allocators |= on && is(key, "session.use_env_allocators");
    return NULL;
}

linnet_property ort_provider_option(linnet_property entry) {
    if (is(entry.key, "mlas.qnbit.force_fp32") && is(entry.value, "1"))
        return (linnet_property){"cpu.int8_activations", "0"};
    return (linnet_property){is_for_session(entry.key) ? NULL : after("linnet.", entry.key),
                             entry.value};
}

/* ---- Threads ---- */

static size_t count_affinities(const char *text) {
    size_t count = 0;
    for (; text && *(text += strspn(text, ";")); text += strcspn(text, ";"))
        count++;
    return count;
}

linnet_status *ort_choose_threads(const ort_settings *settings, int *threads) {
    const char *variable = *threads > 0 ? NULL : os_variable("ORT_INTRA_OP_NUM_THREADS");
    if (variable && (!is_number(variable, threads) || *threads < 0))
        return REFUSE("ORT_INTRA_OP_NUM_THREADS is a whole number that is not negative, not '%s'",
                      variable);
    if (*threads <= 0 && settings->affinities)
        *threads = (int)count_affinities(settings->affinities) + 1;
    *threads = (int)clamp_int(*threads, 0, MAX_THREADS);
    return NULL;
}

static bool take_processor(const char **at, int *number) {
    return **at >= '0' && **at <= '9' && take_number(at, number) && *number >= 1;
}

/* One thread's, such as "1,2" or "3-6", where processors count from 1. */
static bool take_affinity(const char **at, linnet_affinity *out) {
    for (int first, last;; ++*at) {
        if (!take_processor(at, &first))
            return false;
        last = first;
        if (**at == '-' && (++*at, !take_processor(at, &last) || last < first))
            return false;
        for (size_t n = (size_t)first - 1; n < min_size((size_t)last, CHAR_BIT * sizeof *out); n++)
            out->words[n / 64] |= (uint64_t)1 << n % 64;
        if (**at != ',')
            return !**at || **at == ';';
    }
}

static linnet_status *read_affinities(const char *text, size_t count, linnet_affinity *out) {
    if (count != count_affinities(text))
        return REFUSE("%zu threads need %zu affinities, as the caller's gets none, not '%s'",
                      count + 1, count, text);
    const char *at = text;
    for (size_t i = 0; i < count; i++) {
        at += strspn(at, ";");
        if (!take_affinity(&at, &out[i]))
            return REFUSE("thread affinities look like '1,2;3-4', with processors counted from 1, "
                          "not '%s'",
                          text);
    }
    return NULL;
}

linnet_status *ort_create_workers(const ort_settings *settings, int threads,
                                  const linnet_worker_options *functions, linnet_workers **out) {
    linnet_worker_options options = functions ? *functions : (linnet_worker_options){0};
    options.size = sizeof options;
    options.spin_seconds = settings->never_spins ? -1 : settings->spin_seconds;
    *out = NULL;
    if (settings->affinities && !*settings->affinities)
        return REFUSE("the list of thread affinities is empty");
    if (threads == 1 || (options.spin_seconds == 0 && !options.start && !settings->affinities))
        return NULL;
    if (!settings->affinities)
        return linnet_workers_create(&options, out);
    linnet_affinity *affinities = calloc((size_t)threads, sizeof *affinities);
    if (!affinities)
        return refuse(LINNET_OUT_OF_MEMORY, "out of memory");
    options.affinities = affinities;
    options.affinity_count = (size_t)threads - 1;
    linnet_status *status =
        read_affinities(settings->affinities, options.affinity_count, affinities);
    if (!status)
        status = linnet_workers_create(&options, out);
    free(affinities);
    return status;
}

/* ---- Options that a model carries ---- */

linnet_status *ort_wants_model_config(bool *wanted) {
    const char *variable = os_variable("ORT_LOAD_CONFIG_FROM_MODEL");
    *wanted = variable && is(variable, "1");
    return variable && !*wanted && !is(variable, "0")
               ? REFUSE("ORT_LOAD_CONFIG_FROM_MODEL is 0 or 1, not '%s'", variable)
               : NULL;
}

/* The JSON has one object of options, and each is a whole number, so no parser is needed. */
static linnet_status *read_member(const char *json, const char *quoted_name, int *number) {
    const char *at = strstr(json, quoted_name);
    if (!at)
        return NULL;
    at += strlen(quoted_name);
    at += strspn(at, " \t\r\n");
    return *at++ == ':' && take_number(&at, number) && *number >= 0
               ? NULL
               : REFUSE("%s in the model's ort_config is not a whole number", quoted_name);
}

linnet_status *ort_read_model_config(const linnet_info *model, int *threads, bool *profiles) {
    for (size_t i = 0; i < model->property_count; i++) {
        const char *json = strstr(model->properties[i].value, "\"session_options\"");
        if (!json || !is(model->properties[i].key, "ort_config"))
            continue;
        int profiling = *profiles;
        TRY(read_member(json, "\"intra_op_num_threads\"", threads));
        TRY(read_member(json, "\"enable_profiling\"", &profiling));
        *profiles = profiling;
    }
    return NULL;
}

/* ---- Entries of a run ---- */

linnet_status *ort_next_arena(const char **list, ort_arena *arena) {
    const char *entry = *list, *gpu = after("gpu", entry), *at = gpu ? gpu : after("cpu", entry);
    size_t length = strcspn(entry, ";");
    *arena = (ort_arena){gpu != NULL};
    *list += length + (entry[length] == ';');
    bool has_number = at && *at == ':';
    if (has_number)
        at++;
    return at && (!has_number || take_number(&at, &arena->number)) && at == entry + length
               ? NULL
               : REFUSE("%s is a list such as 'cpu:0;gpu:0', and cannot have '%.*s'",
                        ORT_ARENA_SHRINKAGE, (int)length, entry);
}

linnet_status *ort_missing_arena(ort_arena arena) {
    return REFUSE("the session has no arena '%s:%d' to shrink", arena.is_gpu ? "gpu" : "cpu",
                  arena.number);
}
