#include "platform/console.h"

#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

bool os_is_terminal(FILE *stream) {
    return isatty(fileno(stream));
}

bool os_is_foreground(FILE *stream) {
    return tcgetpgrp(fileno(stream)) == getpgrp();
}

bool os_is_pipe(FILE *stream) {
    struct stat about;
    return fstat(fileno(stream), &about) != 0 || S_ISFIFO(about.st_mode) || S_ISSOCK(about.st_mode);
}

char **os_begin_command(int *count, char **words) {
    (void)count;
    signal(SIGXFSZ, SIG_IGN);
    return words;
}

static struct sigaction outer_action;
static void (*_Atomic interrupt_listener)(void);

static bool has_outer_handler(void) {
    return outer_action.sa_handler != SIG_DFL && outer_action.sa_handler != SIG_IGN;
}

static void on_interrupt(int number, siginfo_t *about, void *context) {
    if (!has_outer_handler())
        return;
    if (outer_action.sa_flags & SA_SIGINFO)
        outer_action.sa_sigaction(number, about, context);
    else
        outer_action.sa_handler(number);
    void (*listener)(void) = interrupt_listener;
    listener();
}

bool os_listen_for_interrupt(void (*listener)(void)) {
    struct sigaction action = {.sa_sigaction = on_interrupt, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    interrupt_listener = listener;
    if (sigaction(SIGINT, &action, &outer_action))
        return false;
    if (!has_outer_handler())
        os_stop_listening_for_interrupt();
    return has_outer_handler();
}

void os_stop_listening_for_interrupt(void) {
    struct sigaction latest;
    sigaction(SIGINT, &outer_action, &latest);
    if (latest.sa_sigaction != on_interrupt)
        sigaction(SIGINT, &latest, NULL);
}
