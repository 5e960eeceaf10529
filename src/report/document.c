/* Fills in the template web/page.html: its title, its style, the header with the verdict, and its scripts.
   The assembler embeds the files of web/ in the library. */
#include "report/page.h"

#include <stdlib.h>

/* Defines `name` as a string that holds some files, one after another. */
#define EMBED(name, files)                                                      \
    __asm__(".pushsection .rodata\n" #name ":\n" files ".byte 0\n.popsection"); \
    extern const char(name)[] __attribute__((visibility("hidden")))
#define WEB(file) ".incbin \"" RF_WEB_FOLDER "/" file "\"\n"
EMBED(rf_web_page, WEB("page.html"));
EMBED(rf_web_style, WEB("page.css"));
EMBED(rf_web_script, WEB("elements.js") WEB("pictures.js") WEB("outlines.js") WEB("charts.js")
                         WEB("clouds.js") WEB("start.js"));

/* Adds the template between two of its {{marks}}. NULL stands for its start or its end. */
static void add_template(rf_page *page, const char *after, const char *before) {
    const char *start = after ? strstr(rf_web_page, after) + strlen(after) : rf_web_page;
    const char *end = before ? strstr(start, before) : start + strlen(start);
    RF_HTML(page, "%.*s", (int)(end - start), start);
}

static void free_html(void *page) {
    free(((rf_page *)page)->html.data);
}

static void add_warnings(rf_page *page, const char *advice, const char *notes) {
    if (!advice && !*notes)
        return;
    RF_HTML(page, "<ul id=\"warnings\">\n");
    if (advice)
        RF_HTML(page, "<li>%s</li>\n", advice);
    const char *line = notes;
    while (*line && line - notes < RF_PAGE_TEXT_BYTES) {
        const size_t length = strcspn(line, "\n");
        rf_error copy;
        rf_error_write(&copy, "%.*s", (int)length, line);
        RF_HTML(page, "<li>");
        rf_page_text(page, copy.message, sizeof copy.message);
        RF_HTML(page, "</li>\n");
        line += length;
        if (*line == '\n')
            line++;
    }
    RF_HTML(page, "</ul>\n");
}

static void add_header(rf_page *page, rf_page_header header) {
    RF_HTML(page, "<header class=\"%s\"><p class=\"subject\">", header.success ? "good" : "bad");
    rf_page_text(page, header.title, RF_PAGE_NAME_BYTES);
    RF_HTML(page, "</p>\n<h1 id=\"verdict\">%s</h1>\n", header.verdict);
    add_warnings(page, header.advice, header.notes ? header.notes : "");
    if (header.account) {
        RF_HTML(page, "<pre id=\"account\">");
        rf_page_text(page, header.account, RF_PAGE_TEXT_BYTES);
        RF_HTML(page, "</pre>\n");
    }
    RF_HTML(page, "</header>\n");
}

rf_status rf_page_start(rf_scope *scope, const rf_result *result, rf_page_header header, rf_page **started) {
    rf_page *page = rf_scope_alloc(scope, 1, sizeof *page, "the report");
    RF_NEED(page);
    *page = (rf_page){.scope = scope, .result = result};
    RF_TRY(rf_scope_add_cleanup(scope, page, free_html));
    add_template(page, NULL, "{{title}}");
    rf_page_text(page, header.title, RF_PAGE_NAME_BYTES);
    add_template(page, "{{title}}", "{{style}}");
    RF_HTML(page, "%s", rf_web_style);
    add_template(page, "{{style}}", "{{body}}");
    add_header(page, header);
    *started = page;
    return RF_OK;
}

rf_status rf_page_write(rf_page *page, const char *path) {
    rf_scope *scope = page->scope;
    RF_TRY(page->status);
    add_template(page, "{{body}}", "{{script}}");
    RF_HTML(page, "%s", rf_web_script);
    add_template(page, "{{script}}", NULL);
    if (page->html.failed)
        return RF_OUT_OF_MEMORY(scope->error, "the report");
    rf_output *output;
    RF_TRY(rf_output_check(scope, path));
    RF_TRY(rf_output_open(scope, path, &output));
    rf_output_write(output, page->html.data, page->html.length, 0);
    RF_TRY(rf_output_status(scope, output));
    return rf_output_commit(scope, output, false);
}
