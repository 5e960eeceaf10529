/* The tables of commands and options, the help text, and the parser. */
#include "cli/arguments.h"

#include "rayfit/context.h"

#include <ctype.h>
#include <getopt.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { UNLIMITED = 1 << 30 };

/* In bytes. It keeps --memory within a 64-bit integer. */
static const double MAX_MEMORY = 1e18;

/* The letters, from the table of options below, of those that only some commands take. */
static const char RESTRICTED_OPTIONS[] = "orxenmkfs";

static const struct {
    const char *name, *operands;
    int min_files, max_files;
    const char *options; /* the restricted options that it takes */
    const char *help;
} commands[COMMANDS] = {
    [RUN] = {.name = "run",
             .operands = "JOB",
             .min_files = 1,
             .max_files = 1,
             .options = "ornmf",
             .help = "run a job, and write its result and its report"},
    [CHECK] = {.name = "check",
               .operands = "JOB",
               .min_files = 1,
               .max_files = 1,
               .options = "ornmkf",
               .help = "validate a job and its inputs, and print the plan with its peak memory"},
    [PREVIEW] = {.name = "preview",
                 .operands = "JOB",
                 .min_files = 1,
                 .max_files = 1,
                 .options = "omfs",
                 .help = "draw a few slices of a reconstruction, in seconds"},
    [REPORT] = {.name = "report",
                .operands = "JOB [RESULT]",
                .min_files = 1,
                .max_files = 2,
                .options = "omf",
                .help = "draw the HTML report again, from the stored result"},
    [VERIFY] = {.name = "verify",
                .operands = "JOB [RESULT]...",
                .min_files = 1,
                .max_files = UNLIMITED,
                .options = "oxemf",
                .help = "run again and compare with the stored result, bit for bit"},
    [DIFF] = {.name = "diff",
              .operands = "RESULT RESULT",
              .min_files = 2,
              .max_files = 2,
              .options = "oef",
              .help = "compare two results, and say why they differ"},
    [INSPECT] = {.name = "inspect",
                 .operands = "FILE",
                 .min_files = 1,
                 .max_files = 1,
                 .options = "",
                 .help = "say what a file holds and how it would be read"},
    [INIT] = {.name = "init",
              .operands = "FILE...",
              .min_files = 1,
              .max_files = UNLIMITED,
              .options = "of",
              .help = "write a job for those files, and say what they lack"},
    [SCHEMA] = {.name = "schema",
                .operands = "",
                .min_files = 0,
                .max_files = 0,
                .options = "",
                .help = "print the JSON Schema of job files"},
    [SELFTEST] = {.name = "selftest",
                  .operands = "",
                  .min_files = 0,
                  .max_files = 0,
                  .options = "",
                  .help = "check every back end against stored digests"},
    [BENCH] = {.name = "bench",
               .operands = "",
               .min_files = 0,
               .max_files = 0,
               .options = "",
               .help = "time every back end"},
};

static const struct option options[] = {
    {"out", required_argument, NULL, 'o'},     {"backend", required_argument, NULL, 'b'},
    {"threads", required_argument, NULL, 't'}, {"memory", required_argument, NULL, 'm'},
    {"ranks", required_argument, NULL, 'k'},   {"resume", no_argument, NULL, 'r'},
    {"no-report", no_argument, NULL, 'n'},     {"tolerance", required_argument, NULL, 'e'},
    {"junit", required_argument, NULL, 'x'},   {"sweep", required_argument, NULL, 's'},
    {"quiet", no_argument, NULL, 'q'},         {"json", no_argument, NULL, 'j'},
    {"help", no_argument, NULL, 'h'},          {"version", no_argument, NULL, 'v'},
    {"force", no_argument, NULL, 'f'},         {NULL, 0, NULL, 0},
};

void print_help(void) {
    puts("rayfit fits models to X-ray images, with the same bits on every machine.\n");
    for (int i = 0; i < COMMANDS; i++)
        printf("  rayfit %-8s %-16s %s\n", commands[i].name, commands[i].operands, commands[i].help);
    puts("\nOptions:\n"
         "  --out FILE       the result file, in place of the job's \"output\"; diff, preview: the page\n"
         "  --backend NAME   auto (the default), scalar, avx2, avx512, neon or cuda\n"
         "  --threads N      by default, every CPU that the process may use\n"
         "  --memory SIZE    the most to use, such as 500M or 2GiB; by default, what is available\n"
         "  --ranks N        check: plan for mpirun -n N\n"
         "  --resume         run: go on from the checkpoint, if there is one\n"
         "  --no-report      run: write no HTML report\n"
         "  --sweep WHAT     preview: one slice for several values of the axis or the prior\n"
         "  --force          replace files that rayfit did not write for this job; never an input\n"
         "  --tolerance X    verify, diff: how far results of two numerics versions may differ\n"
         "  --junit FILE     verify: also write the findings as JUnit XML\n"
         "  --quiet          print only failures\n"
         "  --json           print one JSON object on standard output\n"
         "  --help, --version\n\n"
         "Exit status: 0 done; 1 not converged, or a mismatch; 2 bad job or input; 3 the system failed.");
}

/* Keeps the first complaint. */
#define COMPLAIN(error, ...) \
    (void)((error)->message[0] || snprintf((error)->message, sizeof(error)->message, __VA_ARGS__))

/* Parses a size such as 500M. "MB" is a power of 1,000. "MiB", and "M" as schedulers write it, are powers of
 * 1,024. Returns 0 if there is no unit. */
static double parse_bytes(const char *text) {
    static const char prefixes[] = "kmgt";
    char *unit;
    double bytes = strtod(text, &unit);
    if (*unit == ' ')
        unit++;
    const char *prefix = *unit ? strchr(prefixes, tolower((unsigned char)*unit)) : NULL;
    if (!prefix)
        return 0;
    const bool decimal = strcasecmp(unit + 1, "B") == 0;
    if (unit[1] && !decimal && strcasecmp(unit + 1, "iB") != 0)
        return 0;
    for (const char *each = prefixes; each <= prefix; each++)
        bytes *= decimal ? 1000 : 1024;
    return bytes;
}

static void parse_option(int letter, const char *word, arguments *a, rf_error *error) {
    char *end = NULL;
    switch (letter) {
    case 'o': a->out = optarg; break;
    case 'b': a->backend = optarg; break;
    case 'x': a->junit = optarg; break;
    case 's': a->sweep = optarg; break;
    case 'r': a->resume = true; break;
    case 'n': a->no_report = true; break;
    case 'f': a->force = true; break;
    case 'q': a->quiet = true; break;
    case 'j': a->json = true; break;
    case 'h': a->help = true; break;
    case 'v': a->version = true; break;
    case 't': {
        const long threads = strtol(optarg, &end, 10);
        if (*end || threads < 1 || threads > RF_MAX_THREADS)
            COMPLAIN(error, "--threads is \"%s\", but must be a whole number from 1 to %d", optarg,
                     RF_MAX_THREADS);
        a->threads = (int)threads;
        break;
    }
    case 'k': {
        const long ranks = strtol(optarg, &end, 10);
        if (*end || ranks < 1 || ranks > UNLIMITED)
            COMPLAIN(error, "--ranks is \"%s\", but must be a whole number above 0", optarg);
        a->ranks = (int)ranks;
        break;
    }
    case 'm':
        a->memory = parse_bytes(optarg);
        if (!(a->memory >= 1 && a->memory < MAX_MEMORY))
            COMPLAIN(error, "--memory is \"%s\", but must be a size with its unit, such as 500M or 2GiB",
                     optarg);
        break;
    case 'e':
        a->tolerance = strtod(optarg, &end);
        if (*end || !(a->tolerance > 0 && isfinite(a->tolerance)))
            COMPLAIN(error, "--tolerance is \"%s\", but must be a number above 0, such as 1e-4", optarg);
        break;
    case ':': COMPLAIN(error, "the option %s needs a value", word); break;
    default: COMPLAIN(error, "there is no option \"%s\"; \"rayfit --help\" lists them", word); break;
    }
}

static void check_command(const char *name, const char *given, arguments *a, rf_error *error) {
    while (a->command < COMMANDS && strcmp(name, commands[a->command].name) != 0)
        a->command++;
    if (a->command == COMMANDS) {
        COMPLAIN(error, "there is no command \"%s\"; \"rayfit --help\" lists them", name);
        return;
    }
    if (a->file_count < commands[a->command].min_files || a->file_count > commands[a->command].max_files)
        COMPLAIN(error, "usage: rayfit %s %s", name, commands[a->command].operands);
    for (const struct option *option = options; option->name; option++)
        if (strchr(given, option->val) && strchr(RESTRICTED_OPTIONS, option->val) &&
            !strchr(commands[a->command].options, option->val))
            COMPLAIN(error, "\"%s\" takes no --%s", name, option->name);
    if (a->command == REPORT && a->file_count == 2 && !a->out)
        a->out = a->files[--a->file_count];
    if (a->out && a->file_count > 1 && (a->command == VERIFY || a->command == REPORT))
        COMPLAIN(error, "--out names the result of one job; for several, put each result after its job");
}

bool parse_arguments(int argc, char **argv, arguments *a, rf_error *error) {
    *a = (arguments){.backend = "auto"};
    error->message[0] = 0;
    char given[32] = ""; /* the letters of the options that occur */
    for (int letter; (letter = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        /* An unknown short option may be one of several in a word, so a message names just its letter. */
        const char short_name[] = {'-', (char)optopt, 0};
        const bool unknown_short = letter == '?' && optopt && strncmp(argv[optind - 1], "--", 2) != 0;
        parse_option(letter, unknown_short ? short_name : argv[optind - 1], a, error);
        if (!strchr(given, letter))
            given[strlen(given)] = (char)letter;
    }
    a->help = a->help || (optind < argc && strcmp(argv[optind], "help") == 0);
    if (a->help || a->version)
        return true;
    a->files = argv + optind + 1;
    a->file_count = argc - optind - 1;
    if (optind == argc)
        COMPLAIN(error, "a command is needed, as in \"rayfit run job.json\"; \"rayfit --help\" lists them");
    else
        check_command(argv[optind], given, a, error);
    return !error->message[0];
}
