/* Fails the Nth allocation, and the Nth write, of a small job, for every N. The linker routes the library's
   calls through the wrappers here. Leaks show under scripts/sanitize. */
#include "support.h"

#include <cJSON.h>
#include <errno.h>
#include <ftw.h>
#include <glob.h>
#include <hdf5.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

typedef enum fault { NO_FAULT, ALLOCATION, WRITE, FULL_DISK, KILL } fault;

static struct {
    fault kind;
    long countdown;
    bool fired, noted, draws;
} plan;

/* A full disk stays full; the other faults happen once. */
static bool strikes(bool write) {
    if (plan.kind == NO_FAULT || write == (plan.kind == ALLOCATION) || --plan.countdown > 0 ||
        (plan.fired && plan.kind != FULL_DISK))
        return false;
    if (plan.kind == KILL)
        raise(SIGKILL);
    errno = !write ? ENOMEM : plan.kind == FULL_DISK ? ENOSPC : EIO;
    return plan.fired = true;
}

#define WRAP(type, name, parameters, arguments, write, failure)                                   \
    type __real_##name parameters;                                                                \
    type __wrap_##name parameters;                                                                \
    type __wrap_##name parameters {                                                               \
        return strikes(write) ? (failure)                                                         \
                              : __real_##name arguments; /* NOLINT(bugprone-macro-parentheses) */ \
    }

WRAP(int, posix_memalign, (void **to, size_t alignment, size_t bytes), (to, alignment, bytes), false, ENOMEM)
WRAP(int, pthread_create, (pthread_t * t, const pthread_attr_t *a, void *(*f)(void *), void *x), (t, a, f, x),
     false, EAGAIN)
WRAP(ssize_t, pwrite, (int file, const void *data, size_t bytes, off_t at), (file, data, bytes, at), true, -1)
WRAP(int, ftruncate, (int file, off_t length), (file, length), true, -1)
WRAP(int, fsync, (int file), (file), true, -1)
WRAP(int, rename, (const char *from, const char *to), (from, to), true, -1)

static void *json_malloc(size_t bytes) {
    return strikes(false) ? NULL : malloc(bytes);
}

static const char *const JOBS[][2] = {
    {"project.json",
     "{\"rayfit\": 1, \"task\": \"project\", \"volume\": {\"phantom\": 12}, \"output\": \"views.h5\","
     "\"geometry\": {\"beam\": \"parallel\", \"rows\": 12, \"columns\": 12, \"pixel\": 12, \"angles_deg\": "
     "[0, 90]},"
     "\"pose\": {\"translation\": [3, 2, 1]}, \"simulate\": {\"photons\": 10000}}"},
    {"register.json", "{\"rayfit\": 1, \"task\": \"register\", \"volume\": {\"phantom\": 12},"
                      "\"observations\": {\"file\": \"views.h5\"}, \"fit\": {\"max_iterations\": 3}}"},
    {"reconstruct.json", "{\"rayfit\": 1, \"task\": \"reconstruct\", \"observations\": {\"file\": "
                         "\"views.h5\"}, \"export\": \"volume.tif\","
                         "\"fit\": {\"max_iterations\": 1, \"method\": \"fbp\", \"refine\": [\"axis\"]}}"},
    {"adjust.json", "{\"rayfit\": 1, \"task\": \"adjust\", \"graph\": {\"file\": \"graph.g2o\"}, \"fit\": "
                    "{\"covariance\": \"on\"}}"},
    {"prepare.json", "{\"rayfit\": 1, \"task\": \"prepare_scan\", \"scans\": [{\"file\": \"cloud.pcd\"}], "
                     "\"encoding\": \"compressed\", \"stages\": [{\"stage\": \"ring_filter\"}]}"},
    {"align.json", "{\"rayfit\": 1, \"task\": \"align_points\", \"volume\": {\"phantom\": 3}, \"points\": "
                   "{\"moving\": \"cloud.pcd\", \"search\": \"off\"}}"},
};
static const char *const INPUTS[][2] = {
    {"graph.g2o", "VERTEX_SE2 1 0 0 0\nVERTEX_SE2 2 1 1 0\nEDGE_SE2 1 2 1 0 0 1 0 0 1 0 1\n"},
    {"cloud.pcd", "FIELDS x y z ring\nSIZE 4 4 4 1\nTYPE F F F I\nPOINTS 4\nDATA ascii\n30 0 0 0\n0 30 0 "
                  "0\n0 0 30 1\n-9 9 9 1\n"},
};
static const char OLD[] = "an earlier result";

static void put_file(const char *path, const char *text) {
    FILE *file = fopen(path, "w");
    EXPECT(file && fputs(text, file) >= 0 && fclose(file) == 0, "cannot write %s", path);
}

static bool same_files(const char *first, const char *second) {
    FILE *a = fopen(first, "r"), *b = fopen(second, "r");
    EXPECT(a && b, "cannot read %s or %s", first, second);
    int byte;
    bool same;
    do {
        byte = fgetc(a);
        same = byte == fgetc(b);
    } while (same && byte != EOF);
    fclose(a), fclose(b);
    return same;
}

typedef rf_status command(rf_context *, const char *, const rf_job_options *, rf_report **, rf_error *);

/* Such a fault comes after the result is safe. */
static void on_note(void *user, const char *line) {
    (void)user;
    plan.noted = plan.noted || strstr(line, "but not its report");
}

static rf_status call(command *run, const char *job, const char *result, rf_error *error) {
    rf_job_options options = rf_job_default();
    options.result = result;
    options.on_note = on_note;
    options.no_page = !plan.draws;
    rf_context *context;
    rf_report *report = NULL;
    rf_status status = rf_context_create("auto", 2, &context, error);
    if (status == RF_OK)
        status = run(context, job, &options, &report, error);
    const bool verified = run != rf_job_verify || status != RF_OK || rf_report_passed(report);
    rf_report_destroy(report);
    rf_context_destroy(context);
    EXPECT(verified, "a fault turned into a mismatch");
    return status;
}

static rf_status call_with_fault(command *run, const char *job, const char *result, fault kind, long n,
                                 rf_error *error) {
    plan.kind = kind, plan.countdown = n, plan.fired = plan.noted = false;
    const rf_status status = call(run, job, result, error);
    plan.kind = NO_FAULT;
    assert_int_equal(H5Fget_obj_count(H5F_OBJ_ALL, H5F_OBJ_ALL), 0);
    return status;
}

static void fail_each(fault kind) {
    for (int job = 0; job < RF_COUNT(JOBS); job++) {
        EXPECT_OK(call(rf_job_run, JOBS[job][0], "whole.h5", &error));
        long n = 0, passed = 0;
        do {
            put_file("out.h5", OLD);
            rf_error error = {""};
            const rf_status status = call_with_fault(rf_job_run, JOBS[job][0], "out.h5", kind, ++n, &error);
            const char *words = kind == FULL_DISK     ? "No space left"
                                : kind == WRITE       ? "Input/output error"
                                : status == RF_SYSTEM ? "threads"
                                                      : "out of memory";
            EXPECT(status == RF_OK ||
                       ((status == RF_NO_MEMORY || status == RF_SYSTEM) && strstr(error.message, words)),
                   "%s, fault %ld: status %d: %s", JOBS[job][0], n, status, error.message);
            EXPECT(same_files("out.h5", status == RF_OK ? "whole.h5" : "old"), "%s, fault %ld", JOBS[job][0],
                   n);
            glob_t parts;
            assert_int_equal(glob("*.part", 0, NULL, &parts), GLOB_NOMATCH);
            globfree(&parts);
            passed += status == RF_OK && plan.fired;
        } while (plan.fired);
        /* Only a folder's sync, after a rename, may fail unreported. */
        EXPECT(n > 8 && passed <= (kind == ALLOCATION ? 0 : 4), "%ld of %ld faults went unreported", passed,
               n);
    }
}

static void any_allocation_may_fail(void **state) {
    (void)state;
    fail_each(ALLOCATION);
    for (long n = 1; n == 1 || plan.fired; n++) {
        rf_error error;
        const rf_status status =
            call_with_fault(rf_job_verify, JOBS[0][0], "views.h5", ALLOCATION, n, &error);
        EXPECT((status == RF_NO_MEMORY || status == RF_SYSTEM) == plan.fired, "fault %ld: status %d", n,
               status);
    }
}

static void any_allocation_of_a_report_may_fail(void **state) {
    (void)state;
    for (int job = 0; job < RF_COUNT(JOBS); job++) {
        EXPECT_OK(call(rf_job_run, JOBS[job][0], "whole.h5", &error));
        for (long n = 1; n == 1 || plan.fired; n++) {
            rf_error error = {""};
            const rf_status status =
                call_with_fault(rf_job_draw, JOBS[job][0], "whole.h5", ALLOCATION, n, &error);
            EXPECT((status == RF_NO_MEMORY || status == RF_SYSTEM) == plan.fired,
                   "%s, fault %ld: status %d: %s", JOBS[job][0], n, status, error.message);
        }
    }
}

static void a_report_that_fails_costs_only_itself(void **state) {
    (void)state;
    EXPECT_OK(call(rf_job_run, JOBS[0][0], "whole.h5", &error));
    int noted = 0;
    plan.draws = true;
    for (long n = 1; n == 1 || plan.fired; n++) {
        put_file("out.html", OLD);
        const rf_status status = call_with_fault(rf_job_run, JOBS[0][0], "out.h5", WRITE, n, NULL);
        noted += plan.noted;
        assert_true(!plan.noted ||
                    (status == RF_OK && same_files("out.h5", "whole.h5") && access("out.html", F_OK) != 0));
    }
    plan.draws = false;
    assert_true(noted >= 2);
}

static void any_write_may_fail(void **state) {
    (void)state;
    fail_each(WRITE);
}

static void the_disk_may_fill_at_any_write(void **state) {
    (void)state;
    fail_each(FULL_DISK);
}

static void a_kill_at_any_write_leaves_a_whole_result(void **state) {
    (void)state;
    EXPECT_OK(call(rf_job_run, JOBS[1][0], "whole.h5", &error));
    int how = -1, kills = 0;
    for (long n = 1; how != 0; n++, kills++) {
        put_file("out.h5", OLD);
        const pid_t child = fork();
        if (child == 0)
            _exit(call_with_fault(rf_job_run, JOBS[1][0], "out.h5", KILL, n, NULL));
        assert_int_equal(waitpid(child, &how, 0), child);
        assert_true(how == 0 || (WIFSIGNALED(how) && WTERMSIG(how) == SIGKILL));
        assert_true(same_files("out.h5", "whole.h5") || (how != 0 && same_files("out.h5", "old")));
    }
    assert_true(kills > 8);
    assert_int_equal(access("out.h5.part", F_OK), -1);
}

static char folder[] = "faults-XXXXXX";

static int enter_folder(void **state) {
    (void)state;
    cJSON_InitHooks(&(cJSON_Hooks){json_malloc, free});
    if (!mkdtemp(folder) || chdir(folder) != 0)
        return 1;
    put_file("old", OLD);
    for (int i = 0; i < RF_COUNT(JOBS); i++)
        put_file(JOBS[i][0], JOBS[i][1]);
    for (int i = 0; i < RF_COUNT(INPUTS); i++)
        put_file(INPUTS[i][0], INPUTS[i][1]);
    return call(rf_job_run, JOBS[0][0], NULL, NULL) != RF_OK;
}

static int remove_entry(const char *path, const struct stat *facts, int type, struct FTW *place) {
    (void)facts, (void)type, (void)place;
    return remove(path);
}

static int leave_folder(void **state) {
    (void)state;
    return chdir("..") != 0 || nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS) != 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_allocation_may_fail),
                                       cmocka_unit_test(any_allocation_of_a_report_may_fail),
                                       cmocka_unit_test(a_report_that_fails_costs_only_itself),
                                       cmocka_unit_test(any_write_may_fail),
                                       cmocka_unit_test(the_disk_may_fill_at_any_write),
                                       cmocka_unit_test(a_kill_at_any_write_leaves_a_whole_result)};
    return cmocka_run_group_tests(tests, enter_folder, leave_folder);
}
