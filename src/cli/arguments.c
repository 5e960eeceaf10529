#include "cli/arguments.h"

#include "rayfit/context.h"

#include <ctype.h>
#include <getopt.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* In bytes. It keeps --memory within a 64-bit integer. */
static const double MAX_MEMORY = 1e18;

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
    default: COMPLAIN(error, "there is no option \"%s\"; \"rayfit COMMAND --help\" lists them", word); break;
    }
}

/* Returns COMMANDS if there is none of that name. */
static command find_command(const char *name) {
    command which = 0;
    while (which < COMMANDS && strcmp(name, command_table[which].name) != 0)
        which++;
    return which;
}

static void check_command(const char *name, const char *given, arguments *a, rf_error *error) {
    a->command = find_command(name);
    if (a->command == COMMANDS) {
        COMPLAIN(error, "there is no command \"%s\"; \"rayfit --help\" lists them", name);
        return;
    }
    const command_usage *usage = &command_table[a->command];
    if (a->file_count < usage->min_files || a->file_count > usage->max_files)
        COMPLAIN(error, "usage: rayfit %s %s", name, usage->operands);
    for (const option_usage *option = option_table; option < option_table + OPTIONS; option++)
        if (strchr(given, option->letter) && !command_takes(a->command, option))
            COMPLAIN(error, "\"%s\" takes no --%s", name, option->name);
    if (a->command == REPORT && a->file_count == 2 && !a->out)
        a->out = a->files[--a->file_count];
    if (a->out && a->file_count > 1 && (a->command == VERIFY || a->command == REPORT))
        COMPLAIN(error, "--out names the result of one job; for several, put each result after its job");
}

bool parse_arguments(int argc, char **argv, arguments *a, rf_error *error) {
    *a = (arguments){.backend = "auto"};
    error->message[0] = 0;
    struct option options[OPTIONS + 1] = {0};
    for (int i = 0; i < OPTIONS; i++)
        options[i] = (struct option){.name = option_table[i].name,
                                     .has_arg = option_table[i].value ? required_argument : no_argument,
                                     .val = option_table[i].letter};
    char given[32] = ""; /* the letters of the options that occur */
    for (int letter; (letter = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        /* An unknown short option may be one of several in a word, so a message names just its letter. */
        const char short_name[] = {'-', (char)optopt, 0};
        const bool unknown_short = letter == '?' && optopt && strncmp(argv[optind - 1], "--", 2) != 0;
        parse_option(letter, unknown_short ? short_name : argv[optind - 1], a, error);
        if (!strchr(given, letter))
            given[strlen(given)] = (char)letter;
    }
    if (optind < argc && strcmp(argv[optind], "help") == 0) {
        a->help = true;
        optind++;
    }
    if (a->help || a->version) {
        a->command = optind < argc ? find_command(argv[optind]) : COMMANDS;
        return true;
    }
    a->files = argv + optind + 1;
    a->file_count = argc - optind - 1;
    if (optind == argc)
        COMPLAIN(error, "a command is needed, as in \"rayfit run job.json\"; \"rayfit --help\" lists them");
    else
        check_command(argv[optind], given, a, error);
    return !error->message[0];
}
