/* The `rayfit` command. */
#include "cli/files.h"
#include "rayfit/selftest.h"

#include <locale.h>
#include <signal.h>
#include <string.h>

static int run_command(const arguments *a, const rf_ranks *ranks, console *c) {
    (void)ranks;
    outcome o = {
        .status = RF_UNAVAILABLE,
        .error = {"this build has no file libraries (RAYFIT_IO is off); it can only run selftest and bench"}};
    if (a->command == SELFTEST)
        o.status = rf_selftest(a->backend, a->threads, &o.report, &o.error);
    else if (a->command == BENCH)
        o.status = rf_bench(a->backend, a->threads, &o.report, &o.error);
#if RAYFIT_IO
    else
        return run_file_command(a, ranks, c);
#endif
    console_show(c, &o);
    const int status = exit_status(&o);
    rf_report_destroy(o.report);
    return status;
}

#if RAYFIT_IO
static bool is_distributed(command chosen) {
    return chosen == RUN || chosen == VERIFY;
}

/* MPI can start only once in a launch, so only the commands that distribute their work start it. */
static rf_status start_ranks(command chosen, const char *backend, rf_ranks *ranks, rf_error *error) {
    const bool writes = is_distributed(chosen) || chosen == INIT || chosen == PREVIEW || chosen == REPORT;
    const rf_status status = writes ? ranks_refuse_copies(error) : RF_OK;
    return status == RF_OK && is_distributed(chosen) ? ranks_join(ranks, strcmp(backend, "cuda") == 0, error)
                                                     : status;
}
#endif

int main(int argc, char **argv) {
    setlocale(LC_CTYPE, "C.UTF-8");
    setvbuf(stderr, NULL, _IOLBF, 0);
    arguments a;
    outcome startup = {.status = RF_BAD_INPUT};
    bool parsed = parse_arguments(argc, argv, &a, &startup.error);
    rf_ranks ranks = {.size = sizeof ranks, .rank = 0, .count = 1, .neighbours = 1};
#if RAYFIT_IO
    ranks = ranks_launched();
    const bool runs_command = parsed && !a.help && !a.version;
    if (runs_command) {
        startup.status = start_ranks(a.command, a.backend, &ranks, &startup.error);
        parsed = startup.status == RF_OK;
    }
    /* The first rank prints and writes for all, and gives their exit status. Ranks that could not be
       connected each report that themselves. */
    const bool unconnected = runs_command && !parsed;
    if (ranks.rank > 0 && !unconnected) {
        if (runs_command && is_distributed(a.command))
            (void)run_file_command(&a, &ranks, &(console){.silent = true});
        ranks_end();
        return EXIT_DONE;
    }
#endif
    console c = {.quiet = a.quiet, .json = a.json && !a.help && !a.version};
    int status = parsed ? EXIT_DONE : exit_status(&startup);
    if (!parsed)
        console_show(&c, &startup);
    else if (a.help)
        print_help(a.command);
    else if (a.version)
        printf("rayfit %s (numerics %d)\n", RF_VERSION, RF_NUMERICS);
    else
        status = run_command(&a, &ranks, &c);
    if (c.json)
        fputc('\n', stdout);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        perror("rayfit: cannot write to standard output");
        status = EXIT_SYSTEM;
    }
#if RAYFIT_IO
    ranks_end();
    /* So that a shell or a scheduler sees what ended the run. */
    if (caught_signal())
        raise(caught_signal());
#endif
    return status;
}
