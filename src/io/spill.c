#include "io/spill.h"

#include "io/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void move(void *owner, int64_t first, int64_t count, float *part, bool write) {
    rf_spill *s = owner;
    char *at = (char *)part;
    const char *end = (const char *)(part + count);
    for (off_t offset = first * (off_t)sizeof *part; at < end && !s->failure;) {
        const ssize_t done = write ? pwrite(s->descriptor, at, (size_t)(end - at), offset)
                                   : pread(s->descriptor, at, (size_t)(end - at), offset);
        if (done > 0)
            at += done, offset += done;
        else if (done == 0 || errno != EINTR)
            s->failure = done ? errno : EIO;
    }
    if (s->failure && !write)
        memset(part, 0, (size_t)count * sizeof *part);
}

static void release(void *spill) {
    close(((rf_spill *)spill)->descriptor);
}

rf_status rf_spill_open(rf_scope *scope, const char *near, int64_t floats, rf_spill **spill) {
    const char *chosen = getenv("TMPDIR");
    char *copy = rf_scope_format(scope, "%s", near);
    rf_spill *s = *spill = rf_scope_alloc(scope, 1, sizeof *s, "the job's records");
    RF_NEED(copy && s);
    *s = (rf_spill){
        {NULL, move, s}, chosen && *chosen ? chosen : dirname(copy), floats * (int64_t)sizeof(float)};
    char *name = rf_scope_format(scope, "%s/rayfit-XXXXXX", s->folder);
    RF_NEED(name);
    if ((s->descriptor = mkostemp(name, O_CLOEXEC)) < 0)
        return RF_FAIL(scope->error, RF_SYSTEM,
                       "cannot make a scratch file of %s in %s: %s; TMPDIR names another folder",
                       rf_bytes_label(s->bytes).text, s->folder, strerror(errno));
    (void)unlink(name);
    return rf_scope_hold(scope, s, release);
}

rf_status rf_spill_status(rf_scope *scope, const rf_spill *spill) {
    return spill && spill->failure ? RF_FAIL(scope->error, RF_SYSTEM,
                                             "the scratch file in %s failed: %s; TMPDIR names another folder",
                                             spill->folder, strerror(spill->failure))
                                   : RF_OK;
}
