/* Callers may keep a placement for as long as the session, so each change makes a new one. */
#include "session/session.h"

#include "base/lock.h"

#include <stdarg.h>
#include <stdio.h>

enum { MOST_LATER_NOTES = 24 };

typedef struct later_report {
    os_mutex lock; /* for changes */
    region memory;
    const linnet_placement *_Atomic placement;
    const char *_Atomic description;
    const char **notes;
    size_t most_notes;
} later_report;

linnet_status *later_report_create(linnet_session *session) {
    const linnet_placement *first = &session->schedule->placement;
    later_report *r = session->report = REGION_NEW(&session->memory, later_report, 1);
    NEED(r);
    os_mutex_init(&r->lock);
    r->placement = first;
    r->description = session->schedule->description;
    r->most_notes = first->note_count + MOST_LATER_NOTES;
    NEED(r->notes = REGION_NEW(&r->memory, const char *, r->most_notes));
    for (size_t i = 0; i < first->note_count; i++)
        r->notes[i] = first->notes[i];
    return NULL;
}

void later_report_destroy(later_report *r) {
    if (!r)
        return;
    region_free(&r->memory);
    os_mutex_destroy(&r->lock);
}

const linnet_placement *later_placement(const later_report *r) {
    return r->placement;
}

const char *later_description(const later_report *r) {
    return r->description;
}

void later_report_show(later_report *r, const schedule *s) {
    lock_take(&r->lock);
    const linnet_placement *old = r->placement;
    linnet_placement *shown = region_copy(&r->memory, &s->placement, 1, sizeof *shown);
    if (shown) {
        /* The ports keep their free sizes. */
        shown->inputs = old->inputs;
        shown->outputs = old->outputs;
        shown->notes = old->notes;
        shown->note_count = old->note_count;
        r->placement = shown;
        r->description = s->description;
    }
    lock_drop(&r->lock);
}

void later_report_note(later_report *r, const char *format, ...) {
    strbuf note;
    va_list args;
    va_start(args, format);
    vsnprintf(note.text, sizeof note.text, format, args);
    va_end(args);
    lock_take(&r->lock);
    const linnet_placement *old = r->placement;
    linnet_placement *longer =
        old->note_count < r->most_notes ? region_copy(&r->memory, old, 1, sizeof *old) : NULL;
    if (longer && (r->notes[longer->note_count++] = region_text(&r->memory, note.text))) {
        longer->notes = r->notes;
        r->placement = longer;
    }
    lock_drop(&r->lock);
}
