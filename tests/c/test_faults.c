/* Fails the Nth allocation, and the Nth write, of a small job, for every N. The linker routes the library's
   calls through the wrappers here. Leaks show under scripts/sanitize. */
#include "support.h"

#include <cJSON.h>
#include <errno.h>
#include <ftw.h>
#include <glob.h>
#include <hdf5.h>
#include <png.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

typedef enum fault { NO_FAULT, ALLOCATION, WRITE, FULL_DISK, KILL } fault;

static struct {
    fault kind;
    long countdown; /* of the calls until the one that fails */
    bool fired;
    bool report_failed;
    bool draws_report;
    bool checkpoint_fills_disk;
} injection;

static bool disk_is_full(void) {
    return injection.checkpoint_fills_disk && access("out.checkpoint", F_OK) == 0;
}

/* Whether this write or allocation fails. A full disk stays full; the other faults happen once. */
static bool inject_fault(bool write) {
    if (write && disk_is_full()) {
        errno = ENOSPC;
        return true;
    }
    const bool targets_writes = injection.kind != ALLOCATION;
    if (injection.kind == NO_FAULT || write != targets_writes)
        return false;
    injection.countdown--;
    if (injection.countdown > 0 || (injection.fired && injection.kind != FULL_DISK))
        return false;
    switch (injection.kind) {
    case ALLOCATION: errno = ENOMEM; break;
    case FULL_DISK: errno = ENOSPC; break;
    case KILL: raise(SIGKILL); break;
    default: errno = EIO; break;
    }
    injection.fired = true;
    return true;
}

#define WRAP(type, name, parameters, arguments, write, failure)                                        \
    type __real_##name parameters;                                                                     \
    type __wrap_##name parameters;                                                                     \
    type __wrap_##name parameters {                                                                    \
        return inject_fault(write) ? (failure)                                                         \
                                   : __real_##name arguments; /* NOLINT(bugprone-macro-parentheses) */ \
    }

WRAP(int, posix_memalign, (void **to, size_t alignment, size_t bytes), (to, alignment, bytes), false, ENOMEM)
WRAP(int, pthread_create, (pthread_t * t, const pthread_attr_t *a, void *(*f)(void *), void *x), (t, a, f, x),
     false, EAGAIN)
WRAP(ssize_t, pwrite, (int file, const void *data, size_t bytes, off_t at), (file, data, bytes, at), true, -1)
WRAP(int, ftruncate, (int file, off_t length), (file, length), true, -1)
WRAP(int, fsync, (int file), (file), true, -1)
WRAP(int, rename, (const char *from, const char *to), (from, to), true, -1)

int __real_statvfs(const char *path, struct statvfs *disk);
int __wrap_statvfs(const char *path, struct statvfs *disk);
int __wrap_statvfs(const char *path, struct statvfs *disk) {
    const int failure = __real_statvfs(path, disk);
    if (disk_is_full())
        disk->f_bavail = 0;
    return failure;
}

static void *json_malloc(size_t bytes) {
    return inject_fault(false) ? NULL : malloc(bytes);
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
    {"plan.json",
     "{\"rayfit\": 1, \"task\": \"plan\", \"volume\": {\"phantom\": 6}, \"geometry\": {\"beam\": "
     "\"parallel\", "
     "\"rows\": 6, \"columns\": 6, \"pixel\": 20, \"angles_deg\": [10, 80]}, \"plan\": {\"photons\": 1e4}}"},
    {"prepare.json", "{\"rayfit\": 1, \"task\": \"prepare_scan\", \"scans\": [{\"file\": \"cloud.pcd\"}], "
                     "\"encoding\": \"compressed\", \"stages\": [{\"stage\": \"ring_filter\"}]}"},
    {"align.json", "{\"rayfit\": 1, \"task\": \"align_points\", \"volume\": {\"phantom\": 3}, \"points\": "
                   "{\"moving\": \"cloud.pcd\", \"search\": \"off\"}}"},
    {"physics.json", "{\"rayfit\": 1, \"task\": \"project\", \"volume\": {\"phantom\": 3}, \"geometry\": "
                     "{\"beam\": \"parallel\","
                     "\"rows\": 2, \"columns\": 4, \"pixel\": 9, \"angles_deg\": [0]}, \"physics\": "
                     "{\"energies_kev\": [50]}}"},
    {"meshes.json",
     "{\"rayfit\": 1, \"task\": \"project\", \"bodies\": [{\"name\": \"a\", \"mesh\": \"open.obj\","
     "\"attenuation\": 1}], \"geometry\": {\"beam\": \"parallel\", \"rows\": 2, \"columns\": 4, \"pixel\": 9,"
     "\"angles_deg\": [0]}}"},
    {"bodies.json",
     "{\"rayfit\": 1, \"task\": \"register\", \"observations\": {\"file\": \"views.h5\"},"
     "\"bodies\": [{\"name\": \"a\", \"mesh\": \"open.obj\", \"fixed\": \"on\"},"
     "{\"name\": \"b\", \"volume\": {\"phantom\": 4}, \"pose\": {\"translation\": [0, 0, 900]}}],"
     "\"joints\": [{\"name\": \"j\", \"parent\": \"a\", \"child\": \"b\"}]}"},
    {"png.json",
     "{\"rayfit\": 1, \"task\": \"project\", \"volume\": {\"file\": \"*.png\", \"units\": \"per_mm\","
     "\"spacing\": 1}, \"geometry\": {\"beam\": \"parallel\", \"rows\": 2, \"columns\": 4, \"pixel\": 1,"
     "\"angles_deg\": [0]}}"},
};
static const char *const INPUTS[][2] = {
    {"graph.g2o", "EDGE_SE2 1 2 1 0 0 1 0 0 1 0 1\nEDGE_SE2 1 2 12 0 0 1 0 0 1 0 1\n"},
    {"open.obj", "v 0 0 0\nv 40 0 0\nv 0 40 0\nv 0 0 40\nf 1 2 3\nf 1 2 4\nf 1 3 4\n"},
    {"cloud.pcd", "FIELDS x y z ring\nSIZE 4 4 4 1\nTYPE F F F I\nPOINTS 4\nDATA ascii\n30 0 0 0\n0 30 0 "
                  "0\n0 0 30 1\n-9 9 9 1\n"},
};

static void put_file(const char *path, const char *text) {
    FILE *file = fopen(path, "w");
    EXPECT(file && fputs(text, file) >= 0 && fclose(file) == 0, "cannot write %s", path);
}

static void copy_file(const char *from, const char *to) {
    FILE *source = fopen(from, "r"), *copy = fopen(to, "w");
    EXPECT(source && copy, "cannot copy %s to %s", from, to);
    char block[1 << 14];
    for (size_t bytes; (bytes = fread(block, 1, sizeof block, source)) > 0;)
        fwrite(block, 1, bytes, copy);
    fclose(source);
    fclose(copy);
}

static void remove_files(const char *pattern) {
    glob_t found;
    for (size_t i = 0, count = glob(pattern, 0, NULL, &found) == 0 ? found.gl_pathc : 0; i < count; i++)
        unlink(found.gl_pathv[i]);
    globfree(&found);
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
    fclose(a);
    fclose(b);
    return same;
}

typedef rf_status command(rf_context *, const char *, const rf_job_options *, rf_report **, rf_error *);

/* Such a fault comes after the result is safe. */
static void on_note(void *user, const char *line) {
    (void)user;
    injection.report_failed = injection.report_failed || strstr(line, "but not its report");
}

static rf_status call(command *run, const char *job, const char *result, rf_error *error) {
    rf_job_options options = rf_job_default();
    options.result = result;
    options.on_note = on_note;
    options.no_page = !injection.draws_report;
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
    injection.kind = kind;
    injection.countdown = n;
    injection.fired = false;
    injection.report_failed = false;
    const rf_status status = call(run, job, result, error);
    injection.kind = NO_FAULT;
    assert_int_equal(H5Fget_obj_count(H5F_OBJ_ALL, H5F_OBJ_ALL), 0);
    return status;
}

/* Clears away the last job's files, and makes whole.h5. Those of this job stay from one fault to the next, so
   none may leave them such that the job is refused. */
static void start_job(const char *job) {
    remove_files("whole.*");
    remove_files("out.*");
    remove_files("volume.tif");
    EXPECT_OK(call(rf_job_run, job, "whole.h5", &error));
}

static const char *expected_words(fault kind, rf_status status) {
    if (kind == FULL_DISK)
        return "No space left";
    if (kind == WRITE)
        return "Input/output error";
    return status == RF_SYSTEM ? "threads" : "out of memory";
}

static void fail_each(fault kind) {
    for (int job = 0; job < RF_COUNT(JOBS); job++) {
        start_job(JOBS[job][0]);
        long n = 0, unreported = 0;
        do {
            copy_file("old", "out.h5");
            rf_error error = {.message = ""};
            const rf_status status = call_with_fault(rf_job_run, JOBS[job][0], "out.h5", kind, ++n, &error);
            const char *words = expected_words(kind, status);
            EXPECT(status == RF_OK ||
                       ((status == RF_NO_MEMORY || status == RF_SYSTEM) && strstr(error.message, words)),
                   "%s, fault %ld: status %d: %s", JOBS[job][0], n, status, error.message);
            EXPECT(same_files("out.h5", status == RF_OK ? "whole.h5" : "old"), "%s, fault %ld", JOBS[job][0],
                   n);
            glob_t parts;
            assert_int_equal(glob("*.part", 0, NULL, &parts), GLOB_NOMATCH);
            globfree(&parts);
            if (status == RF_OK && injection.fired)
                unreported++;
        } while (injection.fired);
        /* Only a folder's sync, after a rename, may fail unreported. */
        EXPECT(n > 8 && unreported <= (kind == ALLOCATION ? 0 : 4), "%s: %ld of %ld faults went unreported",
               JOBS[job][0], unreported, n);
    }
}

static void any_allocation_may_fail(void **state) {
    (void)state;
    fail_each(ALLOCATION);
    for (long n = 1; n == 1 || injection.fired; n++) {
        rf_error error;
        const rf_status status =
            call_with_fault(rf_job_verify, JOBS[0][0], "views.h5", ALLOCATION, n, &error);
        EXPECT((status == RF_NO_MEMORY || status == RF_SYSTEM) == injection.fired, "fault %ld: status %d", n,
               status);
    }
}

static void any_allocation_of_a_report_may_fail(void **state) {
    (void)state;
    for (int job = 0; job < RF_COUNT(JOBS); job++) {
        start_job(JOBS[job][0]);
        for (long n = 1; n == 1 || injection.fired; n++) {
            rf_error error = {.message = ""};
            const rf_status status =
                call_with_fault(rf_job_draw, JOBS[job][0], "whole.h5", ALLOCATION, n, &error);
            EXPECT((status == RF_NO_MEMORY || status == RF_SYSTEM) == injection.fired,
                   "%s, fault %ld: status %d: %s", JOBS[job][0], n, status, error.message);
        }
    }
}

static void a_report_that_fails_costs_only_itself(void **state) {
    (void)state;
    start_job(JOBS[0][0]);
    int failed_reports = 0;
    injection.draws_report = true;
    for (long n = 1; n == 1 || injection.fired; n++) {
        copy_file("old.html", "out.html");
        const rf_status status = call_with_fault(rf_job_run, JOBS[0][0], "out.h5", WRITE, n, NULL);
        if (injection.report_failed)
            failed_reports++;
        assert_true(!injection.report_failed ||
                    (status == RF_OK && same_files("out.h5", "whole.h5") && access("out.html", F_OK) != 0));
    }
    injection.draws_report = false;
    assert_true(failed_reports >= 2);
}

static void any_write_may_fail(void **state) {
    (void)state;
    fail_each(WRITE);
}

static void the_disk_may_fill_at_any_write(void **state) {
    (void)state;
    fail_each(FULL_DISK);
}

static void kill_each(const char *job) {
    start_job(job);
    int wait_status = -1, kills = 0;
    injection.draws_report = true;
    for (long n = 1; wait_status != 0; n++, kills++) {
        copy_file("old", "out.h5");
        copy_file("old.html", "out.html");
        const pid_t child = fork();
        if (child == 0)
            _exit(call_with_fault(rf_job_run, job, "out.h5", KILL, n, NULL));
        assert_int_equal(waitpid(child, &wait_status, 0), child);
        assert_true(wait_status == 0 || (WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGKILL));
        const bool replaced = same_files("out.h5", "whole.h5");
        assert_true(replaced || (wait_status != 0 && same_files("out.h5", "old")));
        EXPECT(!replaced || access("out.html", F_OK) != 0 || !same_files("out.html", "old.html"),
               "%s, kill %ld: the report outlived its result", job, n);
    }
    injection.draws_report = false;
    assert_true(kills > 8);
    assert_int_equal(access("out.h5.rayfit.part", F_OK), -1);
}

static void a_kill_at_any_write_leaves_a_whole_result_and_no_stale_report(void **state) {
    (void)state;
    kill_each(JOBS[1][0]);
}

/* Each run changes the export, so after a kill either the old one or the new one may be there. */
static void an_edited_job_runs_after_a_kill_at_any_write(void **state) {
    (void)state;
    start_job(JOBS[0][0]);
    int wait_status = -1;
    for (long n = 1; wait_status != 0; n++) {
        char job[256];
        snprintf(job, sizeof job,
                 "{\"rayfit\": 1, \"task\": \"reconstruct\", \"observations\": {\"file\": \"views.h5\"}, "
                 "\"export\": "
                 "\"out.nii\", \"fit\": {\"method\": \"fbp\"}, \"volume\": {\"spacing\": 10.%03ld}}",
                 n);
        put_file("edited.json", job);
        const pid_t child = fork();
        if (child == 0)
            _exit(call_with_fault(rf_job_run, "edited.json", "out.h5", KILL, n, NULL));
        assert_int_equal(waitpid(child, &wait_status, 0), child);
        EXPECT(wait_status == 0 || WIFSIGNALED(wait_status), "the run after kill %ld was refused", n - 1);
        if (n == 1) /* so that there is an earlier export */
            EXPECT_OK(call(rf_job_run, "edited.json", "out.h5", &error));
    }
}

static int stop_after_an_iteration(void *user, double fraction) {
    (void)user;
    return fraction > 0;
}

static void a_checkpoint_gives_way_to_the_result(void **state) {
    (void)state;
    const char *job = "fit.json";
    put_file(
        job,
        "{\"rayfit\": 1, \"task\": \"reconstruct\", \"observations\": {\"file\": \"views.h5\"}, \"fit\": "
        "{\"max_iterations\": 3}}");
    start_job(job);
    rf_context *context;
    rf_report *report;
    rf_job_options options = rf_job_default();
    options.result = "out.h5";
    options.on_progress = stop_after_an_iteration;
    EXPECT_OK(rf_context_create("auto", 1, &context, &error));
    assert_int_equal(rf_job_run(context, job, &options, &report, NULL), RF_CANCELLED);
    rf_context_destroy(context);
    injection.checkpoint_fills_disk = true;
    assert_true(disk_is_full());
    const rf_status status = call(rf_job_run, job, "out.h5", NULL);
    injection.checkpoint_fills_disk = false;
    assert_true(status == RF_OK && same_files("out.h5", "whole.h5"));
}

static void options_of_another_size_are_refused_and_only_force_replaces(void **state) {
    (void)state;
    start_job(JOBS[0][0]);
    put_file("out.h5", "raw data");
    rf_context *context;
    rf_report *report;
    rf_error refusal;
    rf_job_options options = rf_job_default();
    options.result = "out.h5";
    EXPECT_OK(rf_context_create("auto", 1, &context, &error));
    assert_int_equal(rf_job_run(context, JOBS[0][0], &options, &report, &refusal), RF_BAD_INPUT);
    assert_non_null(strstr(refusal.message, "not a rayfit result"));
    options.force = 1;
    options.size = offsetof(rf_job_options, force);
    assert_int_equal(rf_job_run(context, JOBS[0][0], &options, &report, &refusal), RF_BAD_INPUT);
    assert_non_null(strstr(refusal.message, "rf_job_default"));
    options.size = sizeof options;
    EXPECT_OK(rf_job_run(context, JOBS[0][0], &options, &report, &error));
    assert_true(same_files("out.h5", "whole.h5"));
    rf_report_destroy(report);
    rf_context_destroy(context);
}

/* Grey, but saved as RGB, which is the longer way through the reader. */
static bool put_png(const char *path) {
    enum { SIDE = 4 };
    png_byte pixels[SIDE * SIDE][3];
    for (int i = 0; i < SIDE * SIDE; i++)
        memset(pixels[i], i, sizeof pixels[i]);
    png_image image = {.version = PNG_IMAGE_VERSION, .width = SIDE, .height = SIDE, .format = PNG_FORMAT_RGB};
    return png_image_write_to_file(&image, path, 0, pixels, 0, NULL);
}

static char folder[] = "faults-XXXXXX";

static int enter_folder(void **state) {
    (void)state;
    cJSON_InitHooks(&(cJSON_Hooks){.malloc_fn = json_malloc, .free_fn = free});
    if (!mkdtemp(folder) || chdir(folder) != 0 || !put_png("slice.png"))
        return 1;
    for (int i = 0; i < RF_COUNT(JOBS); i++)
        put_file(JOBS[i][0], JOBS[i][1]);
    for (int i = 0; i < RF_COUNT(INPUTS); i++)
        put_file(INPUTS[i][0], INPUTS[i][1]);
    /* An earlier result and its report, which differ from those of every job. */
    put_file("old.json", "{\"rayfit\": 1, \"task\": \"adjust\", \"graph\": {\"file\": \"graph.g2o\"}}");
    return call(rf_job_run, JOBS[0][0], NULL, NULL) != RF_OK ||
           call(rf_job_run, "old.json", "old", NULL) != RF_OK ||
           call(rf_job_draw, "old.json", "old", NULL) != RF_OK;
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *place) {
    (void)info, (void)type, (void)place;
    return remove(path);
}

static int leave_folder(void **state) {
    (void)state;
    return chdir("..") != 0 || nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS) != 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_allocation_may_fail),
        cmocka_unit_test(any_allocation_of_a_report_may_fail),
        cmocka_unit_test(a_report_that_fails_costs_only_itself),
        cmocka_unit_test(any_write_may_fail),
        cmocka_unit_test(the_disk_may_fill_at_any_write),
        cmocka_unit_test(a_kill_at_any_write_leaves_a_whole_result_and_no_stale_report),
        cmocka_unit_test(an_edited_job_runs_after_a_kill_at_any_write),
        cmocka_unit_test(a_checkpoint_gives_way_to_the_result),
        cmocka_unit_test(options_of_another_size_are_refused_and_only_force_replaces)};
    return cmocka_run_group_tests(tests, enter_folder, leave_folder);
}
