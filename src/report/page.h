/* The parts that a report's page is built from. C writes all of its text, and gives pictures and numbers as
   elements that the scripts in web/ draw. The page remembers its first failure, and later calls then do
   nothing, so a caller need only check the pointers that it gets. */
#pragma once

#include "base/array.h"
#include "job/result.h"
#include "rayfit/geometry.h"

/* The pixels of all of a page's pictures, at a byte each. In base64 they leave space for the rest in 5 MB. */
enum { RF_PAGE_PIXELS = 3000000 };
/* Knuth's multiplicative hash. It scatters samples, so that they do not line up with a period in the data. */
#define RF_SAMPLE_HASH 2654435761

typedef struct rf_page {
    rf_scope *scope;
    const rf_context *context; /* NULL on a page that computes nothing */
    const rf_result *result;
    rf_text html;
    rf_status status;
} rf_page;

/* markup.c */

/* The format and its arguments are HTML. */
#define RF_HTML(page, ...) rf_text_add(&(page)->html, __VA_ARGS__)
/* Escapes plain text. Whatever a user may have written goes through this. */
void rf_page_text(rf_page *page, const char *text, size_t max_bytes);
void rf_page_base64(rf_page *page, const void *data, int64_t bytes);
/* Writes the attribute data-NAME, with `count` doubles that lie `stride` apart. */
void rf_page_numbers(rf_page *page, const char *name, const double *values, int64_t count, int64_t stride);
/* The memory lasts as long as the scope. Returns NULL once the page has failed. */
void *rf_page_alloc(rf_page *page, int64_t count, size_t item_bytes);
/* Keeps the first failure, and returns whether there has been none. */
bool rf_page_ok(rf_page *page, rf_status status);

/* The most bytes that are shown of a name or a path, and of a longer text. They bound the page's size. */
enum { RF_PAGE_NAME_BYTES = 4096, RF_PAGE_TEXT_BYTES = 12000 };

/* stored.c */

/* A table that holds every `step`th row of a larger one. */
typedef struct rf_rows {
    double *values;
    int64_t count, width, step;
} rf_rows;
/* At most `max_rows` of a data set. There are none if the result has no such data set of that width. */
rf_rows rf_page_rows(rf_page *page, const char *path, int64_t width, int64_t max_rows);
/* All of a data set. If the result has none with `count` numbers, the page fails and this returns NULL. */
const double *rf_page_require(rf_page *page, const char *path, int64_t count);
/* The type of an entry's numbers, or RF_NONE unless rf_load_value reads them. The entry may be NULL. */
rf_type rf_readable_type(const rf_entry *entry);

/* Reads a stack of images in blocks of slices, as FP32. */
typedef void rf_block_visitor(void *argument, int64_t first, int64_t count, const float *values);
void rf_page_blocks(rf_page *page, const char *path, const int64_t shape[3], rf_block_visitor *visit,
                    void *argument);

/* picture.c */

/* The indices first, first + step, and so on. */
typedef struct rf_picks {
    int64_t first, step, count;
} rf_picks;
/* At most `max_count` of the indices from 0 to `total` - 1, centred in that range. */
rf_picks rf_pick(int64_t total, int64_t max_count);

static inline int64_t rf_picked(rf_picks picks, int64_t which) {
    return picks.first + which * picks.step;
}

/* A stack of images, of which the page shows one frame at a time. */
typedef struct rf_picture {
    const char *label;
    const char *frame_name;      /* what the slider is called, such as "view" */
    rf_array values;             /* FP32 (frame, row, column); NaN is masked */
    rf_picks frames;             /* the numbers that the slider shows */
    const double *frame_numbers; /* optional, in place of those */
    double low, high;            /* the range of the grey levels; if they are equal, the values decide */
    double pixel_width, pixel_height;
    const char *unit; /* of those two, for a scale bar; or NULL */
} rf_picture;
void rf_picture_choose_range(rf_picture *picture);
void rf_page_picture(rf_page *page, rf_picture picture);

/* slices.c: slices across the axes of a stack, which are collected as it is read */

typedef struct rf_slices {
    int64_t shape[3];
    int axes;               /* 1 for slices across the first axis alone, or 3 */
    rf_picture pictures[3]; /* for each of those */
    int64_t bins[3];
} rf_slices;
/* `spacing` is in mm, in the order of `shape`. Returns false if the page has failed. */
bool rf_slices_start(rf_page *page, const int64_t shape[3], const double spacing[3], int axes,
                     rf_slices *slices);
rf_block_visitor rf_slices_add;
void rf_page_slices(rf_page *page, rf_slices *slices);

/* charts.c */

/* More points than this would not show apart in a chart. */
enum { RF_MAX_CHART_POINTS = 1000 };

typedef struct rf_series {
    const char *label;
    rf_rows table;
    int64_t column;       /* of the table, which has the y values */
    const double *sigmas; /* optional, laid out as the table is */
    double first_x, x_step;
} rf_series;

/* `style` is any of "log", "dots" and "bars", with spaces between them. */
void rf_page_chart(rf_page *page, const char *x_name, const char *y_name, const char *style);
void rf_page_series(rf_page *page, rf_series series);
void rf_page_end_chart(rf_page *page);
/* A whole chart of dots with error bars, of some columns from `first` on. The rows' numbers are the x values.
 */
typedef struct rf_error_bar_chart {
    const char *x_name, *y_name;
    const char *labels[3]; /* one for each column; the unused ones are NULL */
    int first;
} rf_error_bar_chart;
void rf_page_error_bars(rf_page *page, rf_error_bar_chart chart, rf_rows table, const double *sigmas);
/* The section "Loss by iteration". */
void rf_page_history(rf_page *page);

/* residuals.c: the section "Residuals against the noise model" */

/* More residuals than this would hardly sharpen the statistics. */
enum { RF_MAX_SHOWN_RESIDUALS = 100000 };

typedef struct rf_residuals {
    const char *meaning; /* a sentence */
    double *values;      /* NaN is left out. They are overwritten */
    int64_t count;
    int components;    /* 0 if the values have a sign; otherwise each is the length of a vector of so many */
    bool standardised; /* they are in the model's standard deviations; otherwise they set its level */
    bool in_image_order; /* neighbours in the list are neighbours in an image */
} rf_residuals;
void rf_page_residuals(rf_page *page, rf_residuals residuals);

/* pose.c: the section "Pose" */

typedef struct rf_posed_thing {
    const char *body; /* its name, or NULL for the result's only pose */
    const double *centre;
    double radius; /* it makes a rotation comparable with a shift */
    const char *unit;
    int64_t max_frames; /* to chart */
} rf_posed_thing;
void rf_page_pose(rf_page *page, rf_posed_thing thing);
double rf_half_mean_side(const rf_grid *grid);

/* point_layers.c: the figure "Before and after", of point sets that the reader can rotate */

/* A cloud is shown by at most so many points, which bounds the page's size and keeps it quick to rotate. */
enum { RF_MAX_SHOWN_POINTS = 12000 };
void rf_page_start_layers(rf_page *page, const char *caption);
/* `when` is "before", "after" or "before after". The points' values are (count, 3). */
void rf_page_layer(rf_page *page, const char *label, const char *when, rf_rows points);
void rf_page_end_layers(rf_page *page);

/* provenance.c: a result's inputs, its digests, and how to verify them. `job_path` is NULL if the job was not
   a file. */
void rf_page_provenance(rf_page *page, const rf_result *result, const char *job_path);

/* document.c */

typedef struct rf_page_header {
    const char *title;
    bool success;
    const char *verdict;         /* HTML */
    const char *advice;          /* HTML, optional */
    const char *account, *notes; /* lines of plain text; both are optional */
} rf_page_header;
rf_status rf_page_start(rf_scope *scope, const rf_result *result, rf_page_header header, rf_page **started);
rf_status rf_page_write(rf_page *page, const char *path);
