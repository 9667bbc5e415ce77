#include "options.h"

#include "platform/console.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { EXIT_USAGE = 2 };

static bool open_env(arguments *args) {
    bool opened = succeeded(linnet_env_create(NULL, &args->session.env), NULL);
    for (size_t i = 0; opened && i < args->provider_count; i++)
        opened = succeeded(
            linnet_env_register_provider(args->session.env, args->providers[i], NULL), NULL);
    return opened;
}

/* A script that reads JSON gets JSON, whatever happens. */
static void report_failure(void) {
    char *error = take_complaints();
    json j = json_report();
    json_text(&j, "error", error);
    json_close(&j, '}');
    free(error);
}

static int perform(const command *c, int count, char **words) {
    arguments args;
    int code = EXIT_SUCCESS;
    if (!parse_arguments(c->id, count, words, &args)) {
        fprintf(stderr, "See 'linnet %s --help'.\n", c->name);
        code = EXIT_USAGE;
    } else if (args.help) {
        print_help(c);
    } else if (!open_env(&args) || !c->run(&args)) {
        code = EXIT_FAILURE;
    }
    progress_close();
    if (code && args.json && !json_was_reported())
        report_failure();
    free_arguments(&args);
    return code;
}

static int dispatch(int count, char **words) {
    if (count < 2) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    bool asks_help = count == 3 && strcmp(words[1], "help") == 0;
    suggestion s = {words[1 + asks_help]};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(s.word, commands[i].name) == 0)
            return asks_help ? perform(&commands[i], 1, (char *[]){"--help"})
                             : perform(&commands[i], count - 2, words + 2);
        suggest(&s, commands[i].name);
    }
    suggest(&s, "--version");
    suggest(&s, "--help");
    suggest(&s, "--completion");
    if (strcmp(words[1], "--completion") == 0)
        return print_completion(count == 3 ? words[2] : "") ? EXIT_SUCCESS : EXIT_USAGE;
    if (strcmp(words[1], "--man") == 0) {
        print_man_page();
    } else if (strcmp(words[1], "--version") == 0) {
        printf("linnet %s\n", linnet_version());
    } else if (strcmp(words[1], "--help") == 0 || strcmp(words[1], "-h") == 0 ||
               strcmp(words[1], "help") == 0) {
        print_overview(stdout);
    } else {
        complain("unknown command '%s'", words[1]);
        note_suggestion(&s);
        print_overview(stderr);
        return EXIT_USAGE;
    }
    return EXIT_SUCCESS;
}

int main(int count, char **words) {
    if (!(words = os_begin_command(&count, words))) {
        fputs("linnet: out of memory\n", stderr);
        return EXIT_FAILURE;
    }
    int code = dispatch(count, words);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        complain("cannot write to standard output: %s", strerror(errno));
        code = EXIT_FAILURE;
    }
    free(take_complaints());
    return code;
}
