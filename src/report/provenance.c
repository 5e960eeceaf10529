/* The section "Inputs and digests", from the job that the result stores. */
#include "io/json.h"
#include "report/page.h"

/* These bound the page's size, whatever the stored job holds. */
enum { MAX_LISTED_INPUTS = 64, KEY_BYTES = 32, DIGEST_BYTES = 64 };

/* The keys of a section, other than "file", that name a file. */
static const char *const OTHER_FILE_KEYS[] = {"mesh",        "labels", "flats", "darks",      "cameras",
                                              "angles_file", "moving", "fixed", "twist_file", "imu_file"};

static const char *text_of_key(const cJSON *section, const char *key) {
    return cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(section, key));
}

/* `key` and `digest` may be NULL. */
static void add_input(rf_page *page, const char *section, const char *key, const char *file,
                      const char *digest) {
    RF_HTML(page, "<dt>");
    rf_page_text(page, section, KEY_BYTES);
    if (key)
        RF_HTML(page, ".%s", key);
    RF_HTML(page, "</dt><dd><span class=\"file\">");
    rf_page_text(page, file, RF_PAGE_NAME_BYTES);
    RF_HTML(page, "</span><code>");
    if (digest)
        rf_page_text(page, digest, DIGEST_BYTES);
    RF_HTML(page, "</code></dd>\n");
}

/* One digest covers all files of a section, and is shown with the first. Returns the count of files. */
static int add_section(rf_page *page, const char *name, const cJSON *section) {
    const char *digest = text_of_key(section, "digest");
    const char *file = text_of_key(section, "file");
    if (!file && cJSON_HasObjectItem(section, "phantom"))
        file = "the built-in object";
    int count = 0;
    if (file) {
        add_input(page, name, NULL, file, digest);
        count++;
    }
    for (int i = 0; i < RF_COUNT(OTHER_FILE_KEYS); i++) {
        file = text_of_key(section, OTHER_FILE_KEYS[i]);
        /* A body's "fixed" is no cloud. */
        if (!file || (cJSON_HasObjectItem(section, "name") && strcmp(OTHER_FILE_KEYS[i], "fixed") == 0))
            continue;
        add_input(page, name, OTHER_FILE_KEYS[i], file, count == 0 ? digest : NULL);
        count++;
    }
    return count;
}

static void add_inputs(rf_page *page, const cJSON *job) {
    if (!cJSON_IsObject(job))
        return;
    int count = 0;
    for (const cJSON *section = job->child; section; section = section->next) {
        if (cJSON_IsObject(section))
            count += add_section(page, section->string, section);
        else if (cJSON_IsArray(section))
            for (const cJSON *item = section->child; item && count < MAX_LISTED_INPUTS; item = item->next) {
                count += add_section(page, section->string, item);
                count += add_section(page, section->string, cJSON_GetObjectItemCaseSensitive(item, "volume"));
            }
    }
}

/* Quotes a path as one word for a shell, which no command takes for an option. */
static void add_shell_word(rf_page *page, const char *path) {
    static const char safe[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./";
    const char *quote = path[strspn(path, safe)] ? "'" : "";
    RF_HTML(page, " %s%s", quote, path[0] == '-' ? "./" : "");
    for (const char *next = path; *next; next++) {
        const char letter[2] = {*next, 0};
        const char *quoted = *next == '\'' ? "'\\''" : letter;
        rf_page_text(page, quoted, strlen(quoted));
    }
    RF_HTML(page, "%s", quote);
}

void rf_page_provenance(rf_page *page, const rf_result *result, const char *job_path) {
    const char *job_text = rf_result_text(result, "/job", NULL);
    cJSON *job;
    if (page->status != RF_OK ||
        !rf_page_ok(page, rf_json_parse_outline(page->scope, job_text, strlen(job_text), &job)))
        return;
    RF_HTML(page, "<section><h2>Inputs and digests</h2>\n<dl class=\"inputs\">\n");
    add_inputs(page, job);
    RF_HTML(page, "<dt>result</dt><dd><span class=\"file\">");
    rf_page_text(page, result->name, RF_PAGE_NAME_BYTES);
    RF_HTML(page, "</span><code class=\"digest\">");
    rf_page_text(page, rf_result_text(result, "/", "digest"), DIGEST_BYTES);
    RF_HTML(page, "</code></dd></dl>\n<p>This runs %s again, and compares every bit (numerics %lld):</p>\n",
            job_path ? "the job" : "the job below, once it is saved as job.json,",
            (long long)rf_result_version(result, "numerics"));
    RF_HTML(page, "<pre class=\"command\">rayfit verify");
    add_shell_word(page, job_path ? job_path : "job.json");
    add_shell_word(page, result->name);
    RF_HTML(page, "</pre>\n<details><summary>The job, with every default</summary><pre>");
    rf_page_text(page, job_text, RF_PAGE_TEXT_BYTES);
    RF_HTML(page, "</pre></details></section>\n");
}
