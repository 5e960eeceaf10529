/* Makes an item of each file, also of those in folders, gives each item a role, and then finds one name for
   the items of each role. */
#include "job/init/files.h"

#include "io/file_list.h"
#include "io/names.h"
#include "io/paths.h"
#include "io/readers/identify.h"
#include "job/init/attempts.h"
#include "job/init/names.h"

#include <limits.h>
#include <unistd.h>

/* More images than this are taken for a scan, unless they have cameras, and no volume is looked for among
 * them. */
enum { MOST_FILES_BESIDE_VOLUME = 16 };

const char *const rf_file_role_names[RF_FILE_ROLES] = {"images", "flats", "darks", "volume", "cameras",
                                                       "angles", "beads", "graph", "cloud",  "second cloud"};

typedef struct item {
    struct item *next;
    const char *path;
    const char *series;      /* the folder or pattern that it was found in; NULL if it was named itself */
    const rf_reader *reader; /* of images */
    rf_file_role role;
    int64_t shape[3];       /* of its images, if it was opened */
    const char *own_images; /* the pattern that a scanner's file in a folder gives */
} item;

typedef struct sorter {
    rf_scope *scope;
    item *items, **end;
    bool has_corrected_scan; /* a scanner's file in a folder says that its images need no flats */
} sorter;

static rf_status add_item(sorter *s, item new_item) {
    item *added = rf_scope_alloc(s->scope, 1, sizeof *added, "the files' names");
    RF_NEED(added);
    *added = new_item;
    *s->end = added;
    s->end = &added->next;
    return RF_OK;
}

static int count_role(const sorter *s, rf_file_role role) {
    int count = 0;
    for (const item *i = s->items; i; i = i->next)
        count += i->role == role;
    return count;
}

/* Such a file holds no images, but names them. */
static bool is_scanner_file(const item *i) {
    return i->reader && i->reader->contents == RF_CONTENT_OBSERVATIONS;
}

static void report_left_out(const sorter *s, const char *path, const char *reason) {
    rf_text_add(&s->scope->report.text, "  left out: %s, %s\n", rf_path_name(path), reason);
}

static bool is_folder(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

/* Files that are named one by one. */

/* A table that is neither beads nor angles is refused as what its name says. */
static rf_status add_table(sorter *s, const char *path, const rf_reader *reader) {
    rf_attempt beads = {.path = path}, angles = {.path = path};
    RF_TRY(rf_scope_try_reading(s->scope, rf_try_beads, &beads));
    if (beads.succeeded)
        return add_item(s, (item){.path = path, .role = RF_ROLE_BEADS});
    if (reader && reader->contents == RF_CONTENT_GRAPH)
        return add_item(s, (item){.path = path, .role = RF_ROLE_GRAPH});
    RF_TRY(rf_scope_try_reading(s->scope, rf_try_angles, &angles));
    if (angles.succeeded)
        return add_item(s, (item){.path = path, .role = RF_ROLE_ANGLES});
    if (!reader)
        return rf_input_find(s->scope, path, RF_CONTENT_ANY, &(rf_input_files){0});
    if (rf_name_has_word(rf_path_name(path), "bead|beads"))
        return rf_try_beads(s->scope, &beads);
    return rf_try_angles(s->scope, &angles);
}

static rf_status add_file(sorter *s, const char *path, bool is_alone) {
    const rf_reader *reader = rf_reader_of(path, RF_CONTENT_ANY, RF_MATCH_NAME);
    item file = {.path = path, .role = RF_ROLE_VIEWS};
    if (reader && reader->contents == RF_CONTENT_GRAPH && is_alone)
        return add_item(s, (item){.path = path, .role = RF_ROLE_GRAPH});
    if (!reader || reader->contents & (RF_CONTENT_ANGLES | RF_CONTENT_BEADS | RF_CONTENT_GRAPH))
        return add_table(s, path, reader);
    if (reader->contents == RF_CONTENT_MESH)
        return add_item(s, (item){.path = path, .role = RF_ROLE_MESH});
    rf_attempt a = {.path = path};
    RF_TRY(rf_try_contents(s->scope, &a));
    if (a.contents & RF_CONTENT_CAMERA)
        file.role = RF_ROLE_CAMERAS;
    else if (a.contents & RF_CONTENT_CLOUD)
        file.role = count_role(s, RF_ROLE_FIRST_CLOUD) ? RF_ROLE_SECOND_CLOUD : RF_ROLE_FIRST_CLOUD;
    else if (a.contents & RF_CONTENT_VOLUME)
        file.role = RF_ROLE_VOLUME;
    else
        file.reader = reader;
    return add_item(s, file);
}

/* Folders and patterns. */

static bool is_named_itself(const sorter *s, const char *path) {
    for (const item *i = s->items; i && !i->series; i = i->next)
        if (rf_same_file(i->path, path))
            return true;
    return false;
}

static bool is_named_as_angles(const char *path) {
    return rf_name_has_word(rf_path_name(path), "angle|angles|theta|tilt|tilts|tlt|rawtlt");
}

/* A scanner's reconstruction leaves a copy of the file, beside the first or among its slices. */
static rf_status add_scanner_file(sorter *s, item file) {
    rf_attempt a = {.path = file.path};
    RF_TRY(rf_scope_try_reading(s->scope, rf_try_images, &a));
    if (a.lacks_images) {
        report_left_out(s, file.path, "as the images that it names are not there");
        return RF_OK;
    }
    for (const item *i = s->items; i; i = i->next)
        if (i->own_images && strcmp(i->own_images, a.images) == 0) {
            report_left_out(s, file.path, "as an earlier file names the same images");
            return RF_OK;
        }
    if (a.succeeded)
        RF_NEED(file.own_images = rf_scope_format(s->scope, "%s", a.images));
    s->has_corrected_scan |= a.is_flat_corrected;
    return add_item(s, file);
}

/* A folder may hold anything, so all that is not clearly of use is passed over. */
static rf_status add_entry(sorter *s, const char *series, const char *path) {
    const rf_reader *reader = rf_reader_of(path, RF_CONTENT_ANY, RF_MATCH_NAME);
    if (!reader || is_named_itself(s, path))
        return RF_OK;
    item entry = {.path = path, .series = series, .reader = reader, .role = RF_ROLE_VIEWS};
    if (is_scanner_file(&entry))
        return add_scanner_file(s, entry);
    if (reader->contents & RF_CONTENT_FRAMES)
        return add_item(s, entry);
    if (reader->contents == RF_CONTENT_MESH)
        report_left_out(s, path, "a surface mesh; name it to use it");
    rf_attempt angles = {.path = path};
    if (reader->contents == RF_CONTENT_ANGLES && is_named_as_angles(path) && !count_role(s, RF_ROLE_ANGLES))
        RF_TRY(rf_scope_try_reading(s->scope, rf_try_angles, &angles));
    entry.reader = NULL;
    entry.role = angles.succeeded ? RF_ROLE_ANGLES : RF_ROLE_CAMERAS;
    return angles.succeeded || reader->contents == RF_CONTENT_CAMERA ? add_item(s, entry) : RF_OK;
}

static rf_status add_entries(sorter *s, const char *series, rf_files *files) {
    RF_TRY(rf_files_match(s->scope, series, files));
    for (int i = 0; i < files->count; i++)
        RF_TRY(add_entry(s, series, files->paths[i]));
    return RF_OK;
}

/* A file that is no part of a series, such as HDF5 or NIfTI. Beside a scan it is more likely made from that
   scan than meant as an input, and so is the result of a job. */
static rf_status add_container(sorter *s, item file, bool takes_images, bool takes_volume) {
    const rf_reader *reader = rf_reader_of(file.path, RF_CONTENT_ANY, RF_MATCH_NAME);
    if (!reader || reader->contents & RF_CONTENT_FRAMES || !(reader->contents & RF_CONTENT_VOLUME))
        return RF_OK;
    /* Of an Analyze pair, the header stands for both. */
    if (is_named_itself(s, file.path) || rf_ends_in(file.path, ".img") || rf_ends_in(file.path, ".img.gz"))
        return RF_OK;
    rf_attempt a = {.path = file.path};
    RF_TRY(rf_scope_try_reading(s->scope, rf_try_contents, &a));
    if (!a.succeeded || a.contents & RF_CONTENT_RESULT)
        return RF_OK;
    if (a.contents & RF_CONTENT_VOLUME) {
        file.role = RF_ROLE_VOLUME;
        if (takes_volume)
            return add_item(s, file);
        report_left_out(s, file.path, "a volume; name it to use it");
        return RF_OK;
    }
    file.reader = reader;
    if (rf_label_of(file.path, NULL, true) != RF_UNLABELLED)
        return add_item(s, file);
    if (takes_images)
        RF_TRY(rf_scope_try_reading(s->scope, rf_try_images, &a));
    return a.shape[0] ? add_item(s, file) : RF_OK;
}

static rf_status add_inner_folder(sorter *s, const char *path, bool takes_images, bool takes_volume) {
    rf_attempt a = {.path = path};
    if (takes_images || takes_volume)
        RF_TRY(rf_scope_try_reading(s->scope, rf_try_contents, &a));
    if (a.contents & RF_CONTENT_VOLUME)
        return add_item(s, (item){.path = path, .series = path, .role = RF_ROLE_VOLUME});
    return a.succeeded && takes_images ? add_entries(s, path, &(rf_files){0}) : RF_OK;
}

/* Its folders of flats and darks count too; and the others, unless it has a series of images itself. */
static rf_status add_series(sorter *s, const char *series) {
    rf_attempt whole = {.path = series};
    RF_TRY(rf_scope_try_reading(s->scope, rf_try_contents, &whole));
    if (whole.contents & RF_CONTENT_VOLUME)
        return add_item(s, (item){.path = series, .series = series, .role = RF_ROLE_VOLUME});
    item *const *const first = s->end;
    rf_files files;
    RF_TRY(add_entries(s, series, &files));
    int views = 0;
    for (const item *i = *first; i; i = i->next)
        views += i->reader && rf_label_of(i->path, NULL, true) == RF_UNLABELLED;
    const bool takes_volume = !count_role(s, RF_ROLE_VOLUME) &&
                              (views <= MOST_FILES_BESIDE_VOLUME || count_role(s, RF_ROLE_CAMERAS));
    for (int i = 0; i < files.count; i++) {
        const item entry = {.path = files.paths[i], .series = series, .role = RF_ROLE_VIEWS};
        const bool takes_images = views < 2 || rf_label_of(entry.path, NULL, true) != RF_UNLABELLED;
        if (is_folder(entry.path))
            RF_TRY(add_inner_folder(s, entry.path, takes_images, takes_volume));
        else
            RF_TRY(add_container(s, entry, takes_images, takes_volume));
    }
    return *first ? RF_OK : rf_try_contents(s->scope, &whole);
}

/* Images: which are flats, darks or a volume. */

static bool is_image(const item *i) {
    return i->reader && i->role == RF_ROLE_VIEWS;
}

/* The file's name decides before its folder's. DICOM's names are often hexadecimal, so abbreviations do
   not count there. */
static rf_image_label label_of(const item *i, const item *sample) {
    const bool is_plain = strcmp(i->reader->name, "dicom") != 0;
    const rf_image_label label = rf_label_of(i->path, sample ? sample->path : NULL, is_plain);
    if (label != RF_UNLABELLED || !i->series)
        return label;
    return rf_label_of(i->series, sample ? sample->series : NULL, true);
}

static bool is_alike(const item *a, const item *b) {
    return a->series == b->series && rf_differ_only_in_numbers(a->path, b->path);
}

/* If every image has a label, the sample's name has such a word. Its images are then the longest run of
   like names, and of equal ones the first. NULL if some image has no label. */
static const item *find_labelled_sample(const sorter *s) {
    const item *sample = NULL, *run = NULL;
    int longest = 0, length = 0;
    for (const item *i = s->items; i; i = i->next) {
        if (!is_image(i))
            continue;
        if (label_of(i, NULL) == RF_UNLABELLED)
            return NULL;
        if (!run || !is_alike(run, i)) {
            run = i;
            length = 0;
        }
        if (++length > longest) {
            longest = length;
            sample = run;
        }
    }
    return sample;
}

static void find_flats_and_darks(const sorter *s) {
    const item *sample = find_labelled_sample(s);
    for (item *i = s->items; i; i = i->next) {
        if (!is_image(i) || is_scanner_file(i) || (sample && is_alike(sample, i)))
            continue;
        const rf_image_label label = label_of(i, sample);
        if (label != RF_UNLABELLED)
            i->role = label == RF_LABELLED_FLAT ? RF_ROLE_FLATS : RF_ROLE_DARKS;
    }
}

static void remove_items(sorter *s, bool (*unwanted)(const item *i, const item *other), const item *other) {
    for (s->end = &s->items; *s->end;)
        if (unwanted(*s->end, other))
            *s->end = (*s->end)->next;
        else
            s->end = &(*s->end)->next;
}

static bool is_covered_by(const item *i, const item *scanner_file) {
    return i != scanner_file && is_image(i) && i->reader->contents & RF_CONTENT_FRAMES;
}

static bool is_found_flat_or_dark(const item *i, const item *unused) {
    (void)unused;
    return i->series && (i->role == RF_ROLE_FLATS || i->role == RF_ROLE_DARKS);
}

static bool is_preview_beside(const item *i, const item *image) {
    return i->reader && i->reader->is_preview_format && i->series == image->series;
}

/* A scanner's file names its own images. If it has corrected them, the flats that it used must not be applied
   again. */
static void remove_spare_images(sorter *s) {
    if (s->has_corrected_scan)
        remove_items(s, is_found_flat_or_dark, NULL);
    const char *cleared = NULL;
    for (const item *i = s->items; i; i = i->next) {
        if (is_scanner_file(i))
            remove_items(s, is_covered_by, i);
        if (is_image(i) && i->series && i->series != cleared && !i->reader->is_preview_format) {
            remove_items(s, is_preview_beside, i);
            cleared = i->series;
        }
    }
}

/* A stack of plain images does not say that it is a volume. It is one if there are single images too, and
   it has another size than they. */
static rf_status find_plain_volumes(const sorter *s) {
    const int files = count_role(s, RF_ROLE_VIEWS);
    const bool is_scan = files > MOST_FILES_BESIDE_VOLUME && !count_role(s, RF_ROLE_CAMERAS);
    if (files < 2 || is_scan || count_role(s, RF_ROLE_VOLUME))
        return RF_OK;
    const item *single = NULL;
    for (item *i = s->items; i; i = i->next) {
        rf_attempt a = {.path = i->path};
        if (is_image(i))
            RF_TRY(rf_scope_try_reading(s->scope, rf_try_images, &a));
        memcpy(i->shape, a.shape, sizeof i->shape);
        if (i->shape[0] == 1)
            single = i;
    }
    for (item *i = s->items; i && single; i = i->next)
        if (i->shape[0] > 1 && i->reader->contents & RF_CONTENT_VOLUME &&
            (i->shape[1] != single->shape[1] || i->shape[2] != single->shape[2]))
            i->role = RF_ROLE_VOLUME;
    return RF_OK;
}

/* One name for each role. */

/* Whether the folder or pattern of `first` stands for just the items of its role. As images, it leaves out
   the flats and darks by itself. */
static bool series_serves(const sorter *s, const item *first) {
    if (!first->series || (!first->reader && is_folder(first->series)))
        return false;
    if (first->reader && !(first->reader->contents & RF_CONTENT_FRAMES))
        return false;
    for (const item *i = s->items; i; i = i->next) {
        const bool is_left_out = first->role == RF_ROLE_VIEWS && i->role != RF_ROLE_VOLUME;
        const bool is_within = i->series == first->series;
        if (i->role == first->role ? !is_within : is_within && !is_left_out)
            return false;
    }
    return true;
}

/* Images and cameras that are named one by one go together in that order. */
static bool are_paired(const sorter *s) {
    for (const item *i = s->items; i; i = i->next)
        if (i->series && (i->role == RF_ROLE_VIEWS || i->role == RF_ROLE_CAMERAS))
            return false;
    const int views = count_role(s, RF_ROLE_VIEWS);
    return !views || views == count_role(s, RF_ROLE_CAMERAS);
}

static bool can_join(const item *first, const item *other) {
    if (first->role == RF_ROLE_CAMERAS)
        return true;
    return first->role != RF_ROLE_VOLUME && first->reader && first->reader == other->reader &&
           first->reader->contents & RF_CONTENT_FRAMES;
}

static rf_status name_role(const sorter *s, rf_file_role role, const char **name) {
    const char **paths = rf_scope_alloc(s->scope, count_role(s, role) + 1, sizeof *paths, "the files' names");
    RF_NEED(paths);
    const item *first = NULL;
    int count = 0;
    bool are_numbered = true;
    for (const item *i = s->items; i; i = i->next) {
        if (i->role != role)
            continue;
        if (first && !can_join(first, i))
            return RF_REFUSE(s->scope->error, "%s: the job has its %s from %s already; name only one of them",
                             i->path, rf_file_role_names[role], first->path);
        first = first ? first : i;
        are_numbered = are_numbered && rf_differ_only_in_numbers(first->path, i->path);
        paths[count++] = i->path;
    }
    if (!first)
        return RF_OK;
    *name = first->series;
    if (series_serves(s, first))
        return RF_OK;
    const bool has_order = role == RF_ROLE_VIEWS || role == RF_ROLE_CAMERAS;
    return rf_name_for_files(s->scope, paths, count, has_order && (!are_numbered || are_paired(s)), name);
}

/* Without a slash at its end. */
static const char *from_root(rf_scope *scope, const char *name) {
    char working_folder[PATH_MAX];
    int length = (int)strlen(name);
    while (length > 1 && name[length - 1] == '/')
        length--;
    if (*name == '/' || !getcwd(working_folder, sizeof working_folder))
        return rf_scope_format(scope, "%.*s", length, name);
    return rf_scope_format(scope, "%s/%.*s", working_folder, length, name);
}

static bool is_series(const char *name) {
    return is_folder(name) || (access(name, F_OK) != 0 && (strpbrk(name, "*?[") || rf_is_file_list(name)));
}

/* Slices that are named one by one say only together that they are a volume. */
static rf_status find_volume_of_slices(rf_scope *scope, rf_sorted_files *sorted) {
    rf_attempt a = {.path = sorted->names[RF_ROLE_VIEWS]};
    if (!a.path || sorted->names[RF_ROLE_VOLUME])
        return RF_OK;
    RF_TRY(rf_scope_try_reading(scope, rf_try_contents, &a));
    if (a.contents & RF_CONTENT_VOLUME) {
        sorted->names[RF_ROLE_VOLUME] = a.path;
        sorted->names[RF_ROLE_VIEWS] = NULL;
    }
    return RF_OK;
}

/* Beside images, a PLY file is a mesh too. */
static rf_status take_meshes(sorter *s, rf_sorted_files *sorted) {
    const bool has_images = count_role(s, RF_ROLE_VIEWS) > 0;
    for (item *i = s->items; i; i = i->next) {
        const bool is_cloud = i->role == RF_ROLE_FIRST_CLOUD || i->role == RF_ROLE_SECOND_CLOUD;
        if (is_cloud && has_images && rf_ends_in(i->path, ".ply"))
            i->role = RF_ROLE_MESH;
        if (i->role != RF_ROLE_MESH)
            continue;
        if (sorted->mesh_count == RF_MAX_BODIES)
            return RF_REFUSE(s->scope->error, "a job may have at most %d bodies", RF_MAX_BODIES);
        sorted->meshes[sorted->mesh_count++] = i->path;
    }
    return RF_OK;
}

rf_status rf_files_sort(rf_scope *scope, const char *const *names, int count, rf_sorted_files *sorted) {
    *sorted = (rf_sorted_files){0};
    sorter s = {.scope = scope};
    s.end = &s.items;
    /* Single files come first, so that a folder does not give them again. */
    for (int takes_series = 0; takes_series < 2; takes_series++)
        for (int i = 0; i < count; i++) {
            if (is_series(names[i]) != takes_series)
                continue;
            const char *name = from_root(scope, names[i]);
            RF_NEED(name);
            RF_TRY(takes_series ? add_series(&s, name) : add_file(&s, name, count == 1));
        }
    find_flats_and_darks(&s);
    remove_spare_images(&s);
    RF_TRY(find_plain_volumes(&s));
    RF_TRY(take_meshes(&s, sorted));
    for (rf_file_role role = 0; role < RF_FILE_ROLES; role++)
        RF_TRY(name_role(&s, role, &sorted->names[role]));
    sorted->cameras = count_role(&s, RF_ROLE_CAMERAS);
    return find_volume_of_slices(scope, sorted);
}
