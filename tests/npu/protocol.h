/* Between the test driver and its worker, which holds OpenVINO. In a process of its own, OpenVINO
 * stays out of the way of the sanitizers, of the loader's C++ library and of the tests of exit. */
#ifndef LINNET_TESTS_NPU_PROTOCOL_H
#define LINNET_TESTS_NPU_PROTOCOL_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#ifdef _WIN32
#include <winsock2.h>
#define MSG_NOSIGNAL 0
typedef SOCKET connection;
typedef int transfer_size;
#else
#include <sys/socket.h>
typedef int connection;
typedef size_t transfer_size;
#endif

typedef enum {
    CHECK,  /* the XML and weights, each after its size -> a line "TYPE NAME" for each layer */
    LOAD,   /* the same -> the model's number, and its arguments */
    RUN,    /* a model's inputs, end to end -> its outputs */
    UNLOAD, /* nothing -> nothing */
    DONE,
    REFUSED /* with the reason */
} message_kind;

/* A flag beside the newest opset: every layer's result is rounded as an NPU would. */
enum { ROUNDS_TO_FLOAT16 = 1 << 16 };

typedef struct {
    message_kind kind;
    uint32_t number; /* the model; with CHECK and LOAD, the newest opset */
    size_t size;
    char *bytes; /* one that was received has a NUL after them, and is the receiver's to free */
} message;

typedef struct {
    char precision[8]; /* as in the XML */
    uint32_t is_output, rank, dims[5];
    size_t size;
} argument;

static inline void *zeros(size_t size) {
    void *made = calloc(1, size + 1);
    if (!made)
        abort();
    return made;
}

static inline bool move_all(connection socket, void *bytes, size_t size, bool sending) {
    for (char *at = bytes, *end = at + size; at < end;) {
        transfer_size left = (transfer_size)(end - at);
        ssize_t moved = sending ? send(socket, at, left, MSG_NOSIGNAL) : recv(socket, at, left, 0);
        if (moved <= 0)
            return false;
        at += moved;
    }
    return true;
}

static inline bool send_message(connection socket, message m) {
    return move_all(socket, &m, sizeof m, true) && move_all(socket, m.bytes, m.size, true);
}

static inline bool receive_message(connection socket, message *m) {
    if (!move_all(socket, m, sizeof *m, false))
        return false;
    m->bytes = zeros(m->size);
    return move_all(socket, m->bytes, m->size, false);
}

#endif
