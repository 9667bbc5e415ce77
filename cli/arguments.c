#include "options.h"

#include "platform/files.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool parse_whole(option_id id, const char *text, long lowest, long highest, long *number) {
    char *end;
    errno = 0;
    *number = strtol(text, &end, 10);
    if (end != text && !*end && !errno && *number >= lowest && *number <= highest)
        return true;
    return FAIL("%s expects a whole number from %ld to %ld, not '%s'", options[id].name, lowest,
                highest, text);
}

static bool parse_tolerance(option_id id, const char *text, double *number) {
    char *end;
    errno = 0;
    *number = strtod(text, &end);
    return (end != text && !*end && !errno && isfinite(*number) && *number >= 0) ||
           FAIL("%s expects a number that is not negative, not '%s'", options[id].name, text);
}

static bool parse_seconds(option_id id, const char *text, double *seconds) {
    char *end;
    *seconds = strtod(text, &end);
    return (end != text && !*end && isfinite(*seconds) && *seconds > 0) ||
           FAIL("%s expects a number of seconds above 0, not '%s'", options[id].name, text);
}

static bool parse_megabytes(const char *text, size_t *size) {
    long count;
    if (!parse_whole(MEMORY_LIMIT, text, 1, INT_MAX, &count))
        return false;
    *size = size_product((size_t)count, 1000000);
    return true;
}

static bool parse_input(option_id id, const char *text, arguments *args) {
    static const input_source sources[] = {
        [INPUT] = FROM_FILE, [TEXT] = FROM_TEXT, [VALUE] = FROM_JSON};
    args->inputs[args->input_count++] = (input_option){sources[id], text};
    return id == INPUT || strchr(text, '=') ||
           FAIL("%s expects %s, not '%s'", options[id].name, options[id].value, text);
}

static bool parse_dim(char *text, arguments *args) {
    char *equals = strrchr(text, '=');
    long size;
    if (!equals || equals == text)
        return FAIL("--dim expects NAME=N, not '%s'", text);
    if (!parse_whole(DIM, equals + 1, 0, INT_MAX, &size))
        return false;
    *equals = 0;
    size_t at = 0;
    while (at < args->session.fixed_dim_count && strcmp(args->dims[at].name, text) != 0)
        at++;
    args->dims[at] = (linnet_fixed_dim){text, size};
    args->session.fixed_dim_count = max_size(args->session.fixed_dim_count, at + 1);
    return true;
}

static bool parse_provider_option(char *text, arguments *args) {
    char *equals = strchr(text, '=');
    if (!equals || equals == text)
        return FAIL("--option expects KEY=VALUE, not '%s'", text);
    *equals = 0;
    args->provider_options[args->session.provider_option_count++] =
        (linnet_property){text, equals + 1};
    return true;
}

static bool parse_policy(const char *text, linnet_policy *policy) {
    strbuf names = {0};
    suggestion s = {text};
    for (size_t i = 0; i < COUNT_OF(policies); i++) {
        *policy = (linnet_policy)i;
        if (strcmp(text, policies[i]) == 0)
            return true;
        strbuf_printf(&names, "%s%s", i ? ", " : "", policies[i]);
        suggest(&s, policies[i]);
    }
    complain("there is no policy '%s'; the policies are: %s", text, names.text);
    note_suggestion(&s);
    return false;
}

static bool parse_threads(const char *text, int *threads) {
    long number;
    bool valid = parse_whole(THREADS, text, 0, 256, &number);
    *threads = valid ? (int)number : 0;
    return valid;
}

static void set_flag(option_id id, arguments *args) {
    args->random_inputs |= id == RANDOM;
    args->session.plain |= id == PLAIN;
    args->session.no_cpu_fallback |= id == NO_FALLBACK;
    args->operators |= id == OPERATORS;
    args->placement |= id == PLACEMENT;
    if (id == COPY || id == NO_COPY)
        args->copy_files = id == COPY ? LINNET_COPY_ALWAYS : LINNET_COPY_NEVER;
    args->json |= id == JSON;
    args->profile |= id == PROFILE;
    args->layers |= id == LAYERS;
    args->save.embed |= id == EMBED;
    args->help |= id == HELP;
}

static bool apply_option(option_id id, char *text, arguments *args) {
    switch (id) {
    case INPUT:
    case TEXT:
    case VALUE:
        return parse_input(id, text, args);
    case OUTPUT:
        args->output_folder = text;
        break;
    case HTML:
        args->page_path = text;
        break;
    case NPU_IR:
        args->npu_ir_folder = text;
        args->provider_options[args->session.provider_option_count++] =
            (linnet_property){"npu.ir_folder", text};
        break;
    case KERNELS:
        args->kernels_of = text;
        break;
    case TRACE:
        args->trace_path = text;
        break;
    case SAVE:
        args->save.path = text;
        args->session.save = &args->save;
        break;
    case SEED:
        return parse_whole(id, text, 0, LONG_MAX, &args->seed);
    case DIM:
        return parse_dim(text, args);
    case THREADS:
        return parse_threads(text, &args->session.threads);
    case TIME_LIMIT:
        return parse_seconds(id, text, &args->time_limit);
    case LOAD_TIME_LIMIT:
        return parse_seconds(id, text, &args->session.time_limit);
    case MEMORY_LIMIT:
        return parse_megabytes(text, &args->session.memory_limit);
    case POLICY:
        return parse_policy(text, &args->session.policy);
    case DEVICE:
        args->session.devices = text;
        break;
    case PROVIDER:
    case PLUGIN:
        args->providers[args->provider_count++] = text;
        break;
    case PROVIDER_OPTION:
        return parse_provider_option(text, args);
    case RUNS:
        return parse_whole(id, text, 1, 10000000, &args->runs);
    case RTOL:
        return parse_tolerance(id, text, &args->rtol);
    case ATOL:
        return parse_tolerance(id, text, &args->atol);
    default:
        set_flag(id, args);
    }
    return true;
}

static bool refuse_option(unsigned verb, char *word) {
    word[strcspn(word, "=")] = 0;
    suggestion s = {word};
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        if (strcmp(word, options[i].name) == 0)
            return FAIL("%s is not an option of this command", word);
        if (options[i].commands & verb)
            suggest(&s, options[i].name);
    }
    complain("unknown option '%s'", word);
    note_suggestion(&s);
    return false;
}

/* Takes one option, with its value if it has one, off the front of `words`. */
static bool parse_option(unsigned verb, char ***words, char **end, arguments *args) {
    char *word = *(*words)++;
    size_t length = strcspn(word, "=");
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        bool named =
            strlen(options[i].name) == length && strncmp(word, options[i].name, length) == 0;
        if (!(options[i].commands & verb) ||
            !(named || (options[i].letter && strcmp(word, options[i].letter) == 0)))
            continue;
        char *text = word + length + (word[length] != 0);
        if (!options[i].value && word[length])
            return FAIL("%s takes no value", options[i].name);
        if (options[i].value && !word[length] && *words < end)
            text = *(*words)++;
        if (options[i].value && !*text)
            return FAIL("%s expects %s", options[i].name, options[i].value);
        return apply_option((option_id)i, text, args);
    }
    return refuse_option(verb, word);
}

static bool differs_from_model(const arguments *args, option_id id, const char *path) {
    os_file_info model, other;
    return !path || !os_path_info(args->target, &model) || !os_path_info(path, &other) ||
           model.device != other.device || model.version.inode != other.version.inode ||
           FAIL("%s would write over the model itself", options[id].name);
}

static bool fit_together(unsigned verb, const arguments *args) {
    if (!args->target)
        return FAIL("no %s was given", verb == CHECK && !args->layers ? "folder" : "model");
    if (args->operators && (args->placement || args->profile || args->page_path || args->save.path))
        return FAIL("--operators only prints a list, so it takes no option that compiles or draws");
    if (args->npu_ir_folder && (args->session.devices || args->session.policy || args->profile ||
                                args->operators || args->save.path))
        return FAIL("--npu-ir needs no device and runs nothing; to get the IR from a real run, "
                    "give --option npu.ir_folder=DIR");
    if (args->save.embed && !args->save.path)
        return FAIL("--embed needs --save");
    if (verb == CHECK && !args->layers && args->input_count)
        return FAIL("a test folder has its own inputs; others need --layers");
    if (verb == INSPECT && !args->profile && args->input_count)
        return FAIL("the model is not run, so inputs need --profile");
    if (args->layers && args->session.policy == LINNET_POLICY_FASTEST)
        return FAIL("--layers compiles several times, and 'fastest' may not choose the same device "
                    "each time; name one with --device");
    return differs_from_model(args, HTML, args->page_path) &&
           differs_from_model(args, TRACE, args->trace_path) &&
           differs_from_model(args, SAVE, args->save.path);
}

bool parse_arguments(unsigned verb, int count, char **words, arguments *args) {
    *args = (arguments){.session = LINNET_OPTIONS_INIT,
                        .save = {sizeof args->save, .must_compile = 1},
                        .rtol = -1,
                        .atol = -1};
    args->inputs = allocate((size_t)count, sizeof *args->inputs);
    args->paths = allocate((size_t)count + 1, sizeof(char *));
    args->providers = allocate((size_t)count, sizeof(char *));
    args->session.fixed_dims = args->dims = allocate((size_t)count, sizeof *args->dims);
    args->provider_options = allocate((size_t)count, sizeof(linnet_property));
    args->session.provider_options = args->provider_options;
    bool options_ended = false;
    for (char **end = words + count; words < end;) {
        if (!options_ended && strcmp(*words, "--") == 0) {
            options_ended = true;
            words++;
        } else if (!options_ended && (*words)[0] == '-' && (*words)[1]) {
            if (!parse_option(verb, &words, end, args))
                return false;
        } else {
            args->paths[args->path_count++] = *words++;
        }
    }
    size_t most_paths = verb == DEVICES ? 0 : args->operators ? SIZE_MAX : 1;
    if (args->path_count > most_paths)
        return FAIL("unexpected argument '%s'%s", args->paths[most_paths],
                    args->input_count ? "; give each input its own -i" : "");
    args->target = args->paths[0];
    return args->help || verb == DEVICES || fit_together(verb, args);
}

void free_arguments(arguments *args) {
    free(args->inputs);
    free(args->paths);
    free(args->providers);
    free(args->dims);
    free(args->provider_options);
    linnet_env_release(args->session.env);
}
