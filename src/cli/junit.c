#include "cli/junit.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

rf_status junit_check(const char *path, rf_error *error) {
    struct stat facts;
    FILE *file = stat(path, &facts) == 0 && S_ISREG(facts.st_mode) ? fopen(path, "re") : NULL;
    const int first = file ? fgetc(file) : EOF;
    if (file)
        fclose(file);
    if (first == EOF || first == '<')
        return RF_OK;
    snprintf(error->message, sizeof error->message,
             "%s: --junit would replace this file, which is not XML; name another", path);
    return RF_BAD_INPUT;
}

static void put_case(FILE *file, const outcome *o) {
    fputs("    <testcase classname=\"rayfit.verify\" name=\"", file);
    put_escaped(file, o->subject, FOR_XML);
    fprintf(file, "\" time=\"%.3f\">", o->seconds);
    const char *text = o->status == RF_OK ? rf_report_text(o->report) : o->error.message;
    const char *element = o->status != RF_OK ? "error" : exit_status(o) ? "failure" : "system-out";
    fprintf(file, "<%s", element);
    if (exit_status(o)) {
        fputs(" message=\"", file);
        put_escaped(file, text, FOR_XML);
        fputc('"', file);
    }
    fputc('>', file);
    put_escaped(file, text, FOR_XML);
    fprintf(file, "</%s></testcase>\n", element);
}

rf_status junit_write(const char *path, const outcome *outcomes, int count, rf_error *error) {
    int failures = 0, errors = 0;
    for (int i = 0; i < count; i++) {
        failures += exit_status(&outcomes[i]) == EXIT_UNMET;
        errors += exit_status(&outcomes[i]) > EXIT_UNMET;
    }
    FILE *file = fopen(path, "we");
    if (file) {
        fprintf(file,
                "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite name=\"rayfit "
                "verify\" tests=\"%d\" failures=\"%d\" errors=\"%d\">\n",
                count, failures, errors);
        for (int i = 0; i < count; i++)
            put_case(file, &outcomes[i]);
        fputs("  </testsuite>\n</testsuites>\n", file);
        const bool written = !ferror(file);
        if (fclose(file) == 0 && written)
            return RF_OK;
    }
    snprintf(error->message, sizeof error->message, "%s: cannot write it: %s", path, strerror(errno));
    return RF_SYSTEM;
}
