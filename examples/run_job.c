/* Runs a job file, and prints its summary as JSON. */
#include <rayfit/rayfit.h>

#include <stdio.h>

int main(int count, char **words) {
    rf_context *context = NULL;
    rf_report *report = NULL;
    rf_error error = {"usage: run_job JOB"};
    const int done = count == 2 && rf_context_create("auto", 0, &context, &error) == RF_OK &&
                     rf_job_run(context, words[1], NULL, &report, &error) == RF_OK;
    (void)fprintf(done ? stdout : stderr, "%s\n", done ? rf_report_json(report) : error.message);
    const int status = done ? !rf_report_passed(report) : 2;
    rf_report_destroy(report);
    rf_context_destroy(context);
    return status;
}
