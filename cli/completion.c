/* linnet --completion SHELL */
#include "options.h"

#include <string.h>

typedef enum { NO_VALUE, ANY_WORD, A_PATH, A_POLICY } value_kind;

static value_kind kind_of(const option *o) {
    if (!o->value)
        return NO_VALUE;
    if (o == &options[POLICY])
        return A_POLICY;
    return strstr(o->value, "FILE") || strstr(o->value, "DIR") ? A_PATH : ANY_WORD;
}

static strbuf policy_words(void) {
    strbuf p = {0};
    for (size_t i = 0; i < POLICY_COUNT; i++)
        strbuf_printf(&p, "%s%s", i ? " " : "", policies[i]);
    return p;
}

/* Text that is safe inside single quotes, in any of the shells. */
static strbuf quoted(const char *text) {
    strbuf p = {0};
    for (; *text; text++)
        strbuf_printf(&p, "%s%c", *text == '\'' ? "'\\'" : "", *text);
    return p;
}

static void print_bash_case(value_kind kind, const char *action) {
    const char *before = "    ";
    for (const option *o = options; o < options + OPTION_COUNT; o++) {
        if (kind_of(o) != kind)
            continue;
        printf("%s%s%s%s", before, o->name, o->letter ? "|" : "", o->letter ? o->letter : "");
        before = "|";
    }
    printf(") %s ;;\n", action);
}

/* With no reply, `-o default` makes bash offer files. */
static void print_bash(void) {
    puts("_linnet() {\n"
         "    local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD-1]} choices=\n"
         "    COMPREPLY=()\n"
         "    [[ $word == = ]] && word=\n"
         "    [[ $before == = ]] && before=${COMP_WORDS[COMP_CWORD-2]}\n"
         "    [[ $word == -* ]] && case ${COMP_WORDS[1]} in");
    for (const command *c = commands; c < commands + COMMAND_COUNT; c++) {
        printf("    %s) choices='", c->name);
        for (const option *o = options; o < options + OPTION_COUNT; o++)
            if (o->commands & c->id)
                printf(" %s", o->name);
        puts("' ;;");
    }
    printf("    esac\n    ((COMP_CWORD == 1)) && choices='--help --version --man --completion");
    for (const command *c = commands; c < commands + COMMAND_COUNT; c++)
        printf(" %s", c->name);
    printf("'\n    case $before in\n    --completion) choices='bash zsh fish' ;;\n"
           "    --policy) choices='%s' ;;\n",
           policy_words().text);
    print_bash_case(A_PATH, "return");
    print_bash_case(ANY_WORD, "compopt +o default 2>/dev/null; return");
    puts("    esac\n    mapfile -t COMPREPLY < <(compgen -W \"$choices\" -- \"$word\")\n}\n"
         "complete -o default -F _linnet linnet");
}

static void print_zsh_option(const option *o, const char *name) {
    printf(" \\\n    '*%s%s[", name, o->value && name == o->name ? "=" : "");
    strbuf help = quoted(o->help);
    for (const char *at = help.text; *at; at++)
        printf("%s%c", strchr("[]:", *at) ? "\\" : "", *at);
    if (kind_of(o) == A_POLICY)
        printf("]:policy:(%s)'", policy_words().text);
    else if (o->value)
        printf("]:value:%s'", kind_of(o) == A_PATH ? "_files" : " ");
    else
        printf("]'");
}

static void print_zsh(void) {
    printf("#compdef linnet\n\nif ((CURRENT == 2)); then\n  local -a verbs=(");
    for (const command *c = commands; c < commands + COMMAND_COUNT; c++)
        printf("\n    '%s:%s'", c->name, quoted(c->summary).text);
    puts(")\n  _describe command verbs\n  return\nfi\nshift words\n((CURRENT--))\ncase $words[1] "
         "in");
    for (const command *c = commands; c < commands + COMMAND_COUNT; c++) {
        printf("  %s) _arguments%s", c->name, *c->target ? " ':path:_files'" : "");
        for (const option *o = options; o < options + OPTION_COUNT; o++) {
            if (o->commands & c->id)
                print_zsh_option(o, o->name);
            if ((o->commands & c->id) && o->letter)
                print_zsh_option(o, o->letter);
        }
        puts(" ;;");
    }
    puts("esac");
}

static void print_fish(void) {
    static const char *const values[] = {"", " -x", " -r", " -x"};
    for (const command *c = commands; c < commands + COMMAND_COUNT; c++)
        printf("complete -c linnet -n __fish_use_subcommand -f -a %s -d '%s'\n", c->name,
               quoted(c->summary).text);
    for (const option *o = options; o < options + OPTION_COUNT; o++) {
        printf("complete -c linnet -n '__fish_seen_subcommand_from");
        for (const command *c = commands; c < commands + COMMAND_COUNT; c++)
            if (o->commands & c->id)
                printf(" %s", c->name);
        printf("' -l %s%s", o->name + 2, values[kind_of(o)]);
        if (o->letter)
            printf(" -s %s", o->letter + 1);
        if (kind_of(o) == A_POLICY)
            printf(" -a '%s'", policy_words().text);
        printf(" -d '%s'\n", quoted(o->help).text);
    }
}

bool print_completion(const char *shell) {
    if (strcmp(shell, "bash") == 0)
        print_bash();
    else if (strcmp(shell, "zsh") == 0)
        print_zsh();
    else if (strcmp(shell, "fish") == 0)
        print_fish();
    else
        return FAIL("--completion expects bash, zsh or fish, not '%s'", shell);
    return true;
}
