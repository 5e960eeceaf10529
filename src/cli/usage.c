#include "cli/usage.h"

#include <stdio.h>

#define BY(which) (1U << (which))

static const char RESULT_FILE[] = "the result file, in place of the job's \"output\"";

const command_usage command_table[COMMANDS] = {
    [RUN] = {.name = "run",
             .operands = "JOB",
             .min_files = 1,
             .max_files = 1,
             .summary = "run a job, and write its result and its report",
             .details = "JOB is a JSON file that names a task and its inputs. The result is an HDF5 file.\n"
                        "The report is an HTML page beside it. A fit that was interrupted goes on from\n"
                        "its checkpoint. Trust a result only if the exit status is 0.",
             .example = "rayfit run job.json --memory 8G",
             .out = RESULT_FILE},
    [CHECK] = {.name = "check",
               .operands = "JOB",
               .min_files = 1,
               .max_files = 1,
               .summary = "validate a job and its inputs, and print the plan with its peak memory",
               .details = "It takes the options of \"run\", and writes nothing. With --json it prints the\n"
                          "job with all its defaults.",
               .example = "rayfit check job.json --ranks 4",
               .out = RESULT_FILE},
    [PREVIEW] = {.name = "preview",
                 .operands = "JOB",
                 .min_files = 1,
                 .max_files = 1,
                 .summary = "draw a few slices of a reconstruction, in seconds",
                 .details = "It reconstructs only a few rows, and writes an HTML page beside the job's\n"
                            "\"output\". Use it to check the axis and the geometry before a long run.",
                 .example = "rayfit preview job.json --sweep axis",
                 .out = "the HTML page"},
    [REPORT] = {.name = "report",
                .operands = "JOB [RESULT]",
                .min_files = 1,
                .max_files = 2,
                .summary = "draw the HTML report again, from the stored result",
                .details = "It reads the job's inputs, but fits nothing.",
                .example = "rayfit report job.json",
                .out = RESULT_FILE},
    [VERIFY] = {.name = "verify",
                .operands = "JOB [RESULT]...",
                .min_files = 1,
                .max_files = UNLIMITED,
                .summary = "run again and compare with the stored result, bit for bit",
                .details = "A mismatch names its cause: an input, a setting, the numerics version or a\n"
                           "damaged file. Several jobs may be given. No result is written.",
                .example = "rayfit verify jobs/*.json --junit verify.xml",
                .out = RESULT_FILE},
    [DIFF] = {.name = "diff",
              .operands = "RESULT RESULT",
              .min_files = 2,
              .max_files = 2,
              .summary = "compare two results, and say why they differ",
              .details = "It compares their settings, the digests of their inputs, and their arrays.",
              .example = "rayfit diff old.h5 new.h5 --out diff.html",
              .out = "an HTML page that shows where the results differ"},
    [INSPECT] = {.name = "inspect",
                 .operands = "FILE",
                 .min_files = 1,
                 .max_files = 1,
                 .summary = "say what a file holds and how it would be read",
                 .details = "FILE may be a scan, a volume, a result, or a folder of images.",
                 .example = "rayfit inspect scan.nxs"},
    [INIT] = {.name = "init",
              .operands = "FILE...",
              .min_files = 1,
              .max_files = UNLIMITED,
              .summary = "write a job for those files, and say what they lack",
              .details = "The files decide the task: images alone are reconstructed, and a volume with\n"
                         "images is registered. Add the keys that it names, and then run the job.",
              .example = "rayfit init ct.nii.gz views.h5",
              .out = "the job file, in place of job.json"},
    [SCHEMA] = {.name = "schema",
                .operands = "",
                .summary = "print the JSON Schema of job files",
                .details = "It describes every key. Editors use it to complete and check a job.",
                .example = "rayfit schema > job.schema.json"},
    [SELFTEST] = {.name = "selftest",
                  .operands = "",
                  .summary = "check every back end against stored digests",
                  .details = "If it passes, this build gives the same bits as every other one.",
                  .example = "rayfit selftest --backend cuda"},
    [BENCH] = {.name = "bench",
               .operands = "",
               .summary = "time every back end",
               .details = "It runs the cases of \"selftest\".",
               .example = "rayfit bench --threads 1"},
};

const option_usage option_table[OPTIONS] = {
    {.name = "out",
     .letter = 'o',
     .value = "FILE",
     .commands = BY(RUN) | BY(CHECK) | BY(PREVIEW) | BY(REPORT) | BY(VERIFY) | BY(DIFF) | BY(INIT)},
    {.name = "memory",
     .letter = 'm',
     .value = "SIZE",
     .summary = "the most to use, such as 500M or 2GiB; by default, what is available",
     .commands = BY(RUN) | BY(CHECK) | BY(PREVIEW) | BY(REPORT) | BY(VERIFY)},
    {.name = "ranks", .letter = 'k', .value = "N", .summary = "plan for mpirun -n N", .commands = BY(CHECK)},
    {.name = "resume",
     .letter = 'r',
     .summary = "refuse a checkpoint of other inputs or settings, and do not start afresh",
     .commands = BY(RUN) | BY(CHECK)},
    {.name = "no-report", .letter = 'n', .summary = "write no HTML report", .commands = BY(RUN) | BY(CHECK)},
    {.name = "sweep",
     .letter = 's',
     .value = "WHAT",
     .summary = "one slice for several values of the axis or the prior",
     .commands = BY(PREVIEW)},
    {.name = "force",
     .letter = 'f',
     .summary = "replace files that rayfit did not write for this job; never an input",
     .commands = BY(RUN) | BY(CHECK) | BY(PREVIEW) | BY(REPORT) | BY(VERIFY) | BY(DIFF) | BY(INIT)},
    {.name = "tolerance",
     .letter = 'e',
     .value = "X",
     .summary = "how far results of two numerics versions may differ",
     .commands = BY(VERIFY) | BY(DIFF)},
    {.name = "junit",
     .letter = 'x',
     .value = "FILE",
     .summary = "also write the findings as JUnit XML",
     .commands = BY(VERIFY)},
    {.name = "backend",
     .letter = 'b',
     .value = "NAME",
     .summary = "auto (the default), scalar, avx2, avx512, neon, cuda or cuda:N"},
    {.name = "threads",
     .letter = 't',
     .value = "N",
     .summary = "by default, every CPU that the process may use"},
    {.name = "quiet", .letter = 'q', .summary = "print only failures"},
    {.name = "json", .letter = 'j', .summary = "print one JSON object on standard output"},
    {.name = "help", .letter = 'h', .summary = "print the usage"},
    {.name = "version", .letter = 'v', .summary = "print the release and its numerics version"},
};

bool command_takes(command which, const option_usage *option) {
    return !option->commands || (option->commands & BY(which));
}

static void print_option(const option_usage *option, const char *summary) {
    char words[32];
    (void)snprintf(words, sizeof words, "--%s %s", option->name, option->value ? option->value : "");
    printf("  %-16s %s\n", words, summary);
}

static void print_command(command which) {
    const command_usage *usage = &command_table[which];
    printf("rayfit %s%s%s: %s.\n\n", usage->name, usage->operands[0] ? " " : "", usage->operands,
           usage->summary);
    printf("%s\n\nExample:\n  %s\n", usage->details, usage->example);
    const char *heading = "\nOptions:\n";
    for (const option_usage *option = option_table; option < option_table + OPTIONS; option++)
        if (option->commands & BY(which)) {
            (void)fputs(heading, stdout);
            heading = "";
            print_option(option, option->summary ? option->summary : usage->out);
        }
}

static void print_overview(void) {
    puts("rayfit fits models to X-ray images, with the same bits on every machine.\n");
    for (const command_usage *usage = command_table; usage < command_table + COMMANDS; usage++)
        printf("  rayfit %-8s %-16s %s\n", usage->name, usage->operands, usage->summary);
    puts("\n\"rayfit COMMAND --help\" describes a command and its own options.");
}

void print_help(command which) {
    if (which == COMMANDS)
        print_overview();
    else
        print_command(which);
    puts("\nOptions of every command:");
    for (const option_usage *option = option_table; option < option_table + OPTIONS; option++)
        if (!option->commands)
            print_option(option, option->summary);
    puts("\nExit status: 0 done; 1 not converged, or a mismatch; 2 bad job or input; 3 the system failed.");
}
