/* Escaping, notes, the progress bar, and the printing of reports and errors. */
#include "cli/console.h"

#include <string.h>
#include <time.h>
#include <unistd.h>
#include <wchar.h>

/* The shortest time between two redraws of the progress bar. */
static const double REDRAW_SECONDS = 0.1;

/* The time left is told after so many seconds of work. */
static const double PACE_SECONDS = 2;
/* A log, which has no bar, gets a line after so many seconds, plus this fraction of the time so far. */
static const double LOG_SECONDS = 60, LOG_GROWTH = 0.25;

static void put_character(FILE *file, const char *bytes, size_t length, wchar_t code, markup target) {
    const bool control = (code < 0x20 && code != '\n' && code != '\t') || (code >= 0x7F && code < 0xA0) ||
                         code == 0xFFFE || code == 0xFFFF;
    if (target == FOR_JSON && (code < 0x20 || code == '"' || code == '\\'))
        fprintf(file, "\\u%04x", (unsigned)code);
    else if (target == FOR_XML && code < 0x80 && strchr("<>&\"\n\t", (char)code))
        fprintf(file, "&#%d;", (int)code);
    else if (target != FOR_JSON && target != FOR_ENCODED_JSON && control)
        fprintf(file, "\\x%02x", (unsigned)code);
    else
        fwrite(bytes, 1, length, file);
}

/* main() has set the character type to UTF-8. A byte that is not valid UTF-8 becomes a question mark. */
void put_escaped(FILE *file, const char *text, markup target) {
    for (size_t left = strlen(text), length; left; text += length, left -= length) {
        wchar_t code;
        length = mbrtowc(&code, text, left, &(mbstate_t){0});
        if (length > left) {
            length = 1;
            fputc('?', file);
        } else {
            put_character(file, text, length, code, target);
        }
    }
}

double console_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static void clear_bar(console *c) {
    if (c->bar_shown)
        fputs("\r\033[K", stderr);
    c->bar_shown = false;
}

static void put_line(console *c, const char *line) {
    clear_bar(c);
    fputs("rayfit: ", stderr);
    put_escaped(stderr, line, FOR_TERMINAL);
    fputc('\n', stderr);
}

void console_note(console *c, const char *line) {
    if (!c->quiet)
        put_line(c, line);
}

/* From the pace since the work began, which leaves the reading out. Empty until that pace can be told. */
static void describe_time_left(const console *c, double fraction, double now, char text[32]) {
    const double elapsed = now - c->work_start, done = fraction - c->fraction_at_start;
    text[0] = 0;
    if (c->work_start == 0 || elapsed < PACE_SECONDS || !(done > 0) || fraction >= 1)
        return;
    const double seconds = elapsed * (1 - fraction) / done;
    if (seconds < 100)
        snprintf(text, 32, ", about %.0f s left", seconds + 0.5);
    else if (seconds < 100 * 60)
        snprintf(text, 32, ", about %.0f min left", seconds / 60);
    else
        snprintf(text, 32, ", about %.3g h left", seconds / 3600);
}

static void draw_bar(console *c, double fraction, double now, const char *time_left) {
    enum { WIDTH = 30 };
    const int filled = (int)(fraction * WIDTH);
    fprintf(stderr, "\r[%.*s%*s] %3.0f%%  %.1f s%s\033[K", filled, "##############################",
            WIDTH - filled, "", 100 * fraction, now - c->first_progress, time_left);
    fflush(stderr);
    c->bar_shown = true;
}

void console_progress(console *c, double fraction) {
    const double now = console_seconds();
    if (c->first_progress == 0) {
        c->first_progress = now;
        c->work_start = 0;
    }
    if (c->work_start == 0 && fraction > 0) {
        c->work_start = now;
        c->fraction_at_start = fraction;
    }
    if (c->quiet || now - c->last_drawn < REDRAW_SECONDS)
        return;
    char time_left[32];
    describe_time_left(c, fraction, now, time_left);
    if (isatty(STDERR_FILENO)) {
        draw_bar(c, fraction, now, time_left);
        c->last_drawn = now;
        return;
    }
    const double last_line = c->last_drawn > c->work_start ? c->last_drawn : c->work_start;
    if (time_left[0] && now - last_line >= LOG_SECONDS + LOG_GROWTH * (last_line - c->work_start)) {
        fprintf(stderr, "rayfit: %.0f%% done%s\n", 100 * fraction, time_left);
        c->last_drawn = now;
    }
}

int exit_status(const outcome *o) {
    if (o->status == RF_OK)
        return rf_report_passed(o->report) ? EXIT_DONE : EXIT_NOT_PASSED;
    return o->status == RF_BAD_INPUT || o->status == RF_BAD_RESULT ? EXIT_BAD_INPUT : EXIT_SYSTEM;
}

void console_show(console *c, const outcome *o) {
    if (c->silent)
        return;
    clear_bar(c);
    c->first_progress = 0;
    const int status = exit_status(o);
    if (o->status != RF_OK)
        put_line(c, o->error.message);
    else if (status == EXIT_NOT_PASSED || (!c->quiet && !c->json))
        put_escaped(status == EXIT_NOT_PASSED ? stderr : stdout, rf_report_text(o->report), FOR_TERMINAL);
    if (c->json && o->status == RF_OK) {
        /* It is JSON already, but a file's name in it may not be UTF-8. */
        put_escaped(stdout, rf_report_json(o->report), FOR_ENCODED_JSON);
    } else if (c->json) {
        printf("{\"passed\":false,\"exit_status\":%d,\"error\":\"", status);
        put_escaped(stdout, o->error.message, FOR_JSON);
        fputs("\"}", stdout);
    }
    fflush(stdout);
}
