/* Recognises a result or a checkpoint by its root attributes, and a page by its footer. */
#include "job/recognise.h"

#include "io/hdf.h"
#include "io/output.h"
#include "io/words.h"

#include <stdio.h>
#include <string.h>

/* Well above any page that rayfit draws. */
enum { MAX_PAGE_BYTES = 32 << 20 };

typedef struct request {
    const char *path;
    rf_recognised *found;
} request;

static rf_status recognise_hdf(rf_scope *scope, const char *path, rf_recognised *found) {
    rf_hdf_file file;
    found->kind = RF_DAMAGED_HDF5;
    RF_TRY(rf_hdf_open(scope, path, &file));
    if (H5Aexists(file.id, "format") == 0 || H5Aexists(file.id, "numerics") == 0 ||
        H5Aexists(file.id, "digest") == 0) {
        found->kind = RF_FOREIGN_FILE;
        return RF_OK;
    }
    RF_HANDLE group = H5Gopen2(file.id, "/", H5P_DEFAULT);
    const rf_dataset root = {.id = group, .name = path};
    const char *stop_reason, *job_file;
    RF_TRY(rf_hdf_text(scope, &root, "stop_reason", &stop_reason));
    RF_TRY(rf_hdf_text(scope, &root, "job_file", &job_file));
    snprintf(found->stop_reason, sizeof found->stop_reason, "%s", stop_reason ? stop_reason : "");
    snprintf(found->job_file, sizeof found->job_file, "%s", job_file ? job_file : "");
    found->kind = strcmp(found->stop_reason, "checkpoint") == 0 ? RF_CHECKPOINT_FILE : RF_RESULT_FILE;
    return RF_OK;
}

/* Every version has drawn these words, and a page escapes the brackets in all that comes from a user. */
static rf_status recognise_page(rf_scope *scope, const char *path, rf_recognised *found) {
    rf_words page;
    RF_TRY(rf_words_open(scope, path, MAX_PAGE_BYTES, &page));
    if (!strstr(page.text, "<footer>Drawn by rayfit."))
        return RF_OK;
    const bool compares = strstr(page.text, "<h1 id=\"verdict\">The two results ");
    found->kind = compares ? RF_DIFFERENCES_PAGE : RF_REPORT_PAGE;
    if (strstr(page.text, "<h1 id=\"verdict\">A preview"))
        found->kind = RF_PREVIEW_PAGE;
    return RF_OK;
}

static rf_status recognise_any(rf_scope *scope, void *argument) {
    const request *asked = argument;
    if (rf_hdf_is(asked->path))
        return recognise_hdf(scope, asked->path, asked->found);
    return recognise_page(scope, asked->path, asked->found);
}

rf_status rf_recognise(rf_scope *scope, const char *path, rf_recognised *found) {
    *found = (rf_recognised){.kind = RF_FOREIGN_FILE};
    if (!rf_file_has_contents(path))
        return RF_OK;
    return rf_scope_try_reading(scope, recognise_any, &(request){.path = path, .found = found});
}

rf_status rf_check_page_output(rf_scope *scope, const char *path, rf_file_kind kind) {
    RF_TRY(rf_output_check(scope, path));
    if (scope->options.force || !rf_file_has_contents(path))
        return RF_OK;
    rf_recognised old;
    RF_TRY(rf_recognise(scope, path, &old));
    if (old.kind == kind)
        return RF_OK;
    static const char *const causes[] = {[RF_REPORT_PAGE] = "it is not a report that rayfit drew",
                                         [RF_DIFFERENCES_PAGE] = "it is not a page that \"rayfit diff\" drew",
                                         [RF_PREVIEW_PAGE] = "it is not a page that \"rayfit preview\" drew"};
    return rf_output_refuse(scope, path, causes[kind]);
}
