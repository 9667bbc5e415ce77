#include "cli.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef enum {
    INPUT,
    TEXT,
    VALUE,
    OUTPUT,
    RANDOM,
    SEED,
    DIM,
    THREADS,
    TIME_LIMIT,
    PLAIN,
    POLICY,
    DEVICE,
    NO_FALLBACK,
    PROVIDER,
    PLUGIN,
    PROVIDER_OPTION,
    PLACEMENT,
    JSON,
    RUNS,
    PROFILE,
    RTOL,
    ATOL,
    HELP
} option_id;

enum { SESSIONS = RUN | INSPECT | BENCH | CHECK };

/* In the order of linnet_policy. */
static const char *const policies[] = {"default",    "prefer-cpu",      "prefer-npu",
                                       "prefer-gpu", "max-performance", "max-efficiency",
                                       "min-power",  "fastest"};

static const struct {
    const char *letter, *name, *value, *help;
    unsigned commands;
} options[] = {
    [INPUT] = {"-i", "--input", "[NAME=]FILE", "an input, from a .npy, .npz or ONNX .pb file",
               RUN | BENCH},
    [TEXT] = {NULL, "--text", "NAME=STRING", "an element of a string input; repeat it for more",
              RUN | BENCH},
    [VALUE] = {NULL, "--value", "NAME=JSON", "an input typed out, such as ids=[1,2,3]",
               RUN | BENCH},
    [OUTPUT] = {"-o", "--output", "DIR", "write one file for each output into DIR", RUN},
    [RANDOM] = {NULL, "--random-inputs", NULL, "make up the inputs that are not given",
                RUN | BENCH},
    [SEED] = {NULL, "--seed", "N", "the seed of random inputs (default 0)", RUN | BENCH},
    [DIM] = {NULL, "--dim", "NAME=N", "fix the size of a named axis", RUN | INSPECT | BENCH},
    [THREADS] = {NULL, "--threads", "N", "threads to use (default: one for each usable core)",
                 SESSIONS},
    [TIME_LIMIT] = {NULL, "--time-limit", "SECONDS", "stop any one run that takes longer, and fail",
                    RUN | BENCH | CHECK},
    [PLAIN] = {NULL, "--plain", NULL, "use no fusion and no tuned kernel; slow",
               RUN | BENCH | CHECK},
    [POLICY] = {NULL, "--policy", "NAME", "how to choose devices, such as prefer-npu or fastest",
                SESSIONS},
    [DEVICE] = {NULL, "--device", "LIST", "exactly these devices in order, such as cuda:0,cpu",
                SESSIONS},
    [NO_FALLBACK] = {NULL, "--no-cpu-fallback", NULL, "fail if any node would fall back to the CPU",
                     SESSIONS},
    [PROVIDER] = {NULL, "--provider", "FILE", "load a provider's library", SESSIONS | DEVICES},
    [PLUGIN] = {NULL, "--plugin", "FILE", "load an ONNX Runtime plugin's library",
                SESSIONS | DEVICES},
    [PROVIDER_OPTION] = {NULL, "--option", "KEY=VALUE", "a provider's option, such as cuda.tf32=1",
                         SESSIONS},
    [PLACEMENT] = {NULL, "--placement", NULL, "show which device runs each node, and why", INSPECT},
    [JSON] = {NULL, "--json", NULL, "print JSON", RUN | CHECK | DEVICES},
    [RUNS] = {NULL, "--runs", "N", "runs to time (default: two seconds' worth)", BENCH},
    [PROFILE] = {NULL, "--profile", NULL, "show the time and GFLOP/s of each step", BENCH},
    [RTOL] = {NULL, "--rtol", "X", "relative tolerance (default 1e-3; more for 16-bit floats)",
              CHECK},
    [ATOL] = {NULL, "--atol", "X", "absolute tolerance (default 1e-5 of the largest value)", CHECK},
    [HELP] = {"-h", "--help", NULL, "show this help", SESSIONS | DEVICES},
};

void print_options(unsigned command) {
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        if (!(options[i].commands & command))
            continue;
        phrase left = {0};
        if (options[i].letter)
            phrase_add(&left, "%s, ", options[i].letter);
        phrase_add(&left, "%s %s", options[i].name, options[i].value ? options[i].value : "");
        printf("  %-25s %s\n", left.text, options[i].help);
    }
}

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
    *number = strtod(text, &end);
    return (end != text && !*end && isfinite(*number) && *number >= 0) ||
           FAIL("%s expects a number that is not negative, not '%s'", options[id].name, text);
}

static bool parse_seconds(const char *text, double *seconds) {
    char *end;
    *seconds = strtod(text, &end);
    return (end != text && !*end && isfinite(*seconds) && *seconds > 0) ||
           FAIL("--time-limit expects a number of seconds above 0, not '%s'", text);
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
    phrase names = {0};
    suggestion s = {text};
    for (size_t i = 0; i < COUNT_OF(policies); i++) {
        *policy = (linnet_policy)i;
        if (strcmp(text, policies[i]) == 0)
            return true;
        phrase_add(&names, "%s%s", i ? ", " : "", policies[i]);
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
    args->placement |= id == PLACEMENT;
    args->json |= id == JSON;
    args->profile |= id == PROFILE;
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
    case SEED:
        return parse_whole(id, text, 0, LONG_MAX, &args->seed);
    case DIM:
        return parse_dim(text, args);
    case THREADS:
        return parse_threads(text, &args->session.threads);
    case TIME_LIMIT:
        return parse_seconds(text, &args->time_limit);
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

static bool refuse_option(unsigned command, char *word) {
    word[strcspn(word, "=")] = 0;
    suggestion s = {word};
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        if (strcmp(word, options[i].name) == 0)
            return FAIL("%s is not an option of this command", word);
        if (options[i].commands & command)
            suggest(&s, options[i].name);
    }
    complain("unknown option '%s'", word);
    note_suggestion(&s);
    return false;
}

/* Takes one option, with its value if it has one, off the front of `words`. */
static bool parse_option(unsigned command, char ***words, char **end, arguments *args) {
    char *word = *(*words)++;
    size_t length = strcspn(word, "=");
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        bool named =
            strlen(options[i].name) == length && strncmp(word, options[i].name, length) == 0;
        if (!(options[i].commands & command) ||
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
    return refuse_option(command, word);
}

bool parse_arguments(unsigned command, int count, char **words, arguments *args) {
    *args = (arguments){.session = LINNET_OPTIONS_INIT, .rtol = -1, .atol = -1};
    args->inputs = allocate((size_t)count, sizeof *args->inputs);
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
            if (!parse_option(command, &words, end, args))
                return false;
        } else if (args->target || command == DEVICES) {
            return FAIL("unexpected argument '%s'%s", *words,
                        args->input_count ? "; give each input its own -i" : "");
        } else {
            args->target = *words++;
        }
    }
    return args->target || args->help || command == DEVICES ||
           FAIL("no %s was given", command == CHECK ? "folder" : "model");
}

void free_arguments(arguments *args) {
    free(args->inputs);
    free(args->providers);
    free(args->dims);
    free(args->provider_options);
    linnet_env_release(args->session.env);
}
