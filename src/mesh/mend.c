/* The steps: weld equal vertices, drop repeated triangles, turn each triangle as its neighbours are turned,
   close each hole by a fan about its centre, and turn each shell outwards unless it is a cavity. */
#include "mesh/mend.h"

#include "base/error.h"
#include "base/size.h"
#include "mesh/index_map.h"
#include "numeric/eigen.h"
#include "numeric/trig.h"

/* Vertices are one if they are about so near, as a fraction of the mesh's size. Text files round to 6 digits.
 */
static const double WELD_DISTANCE = 0x1p-18;
/* Any surface would close a hole alike if its rim is flat: within this fraction of the rim's radius. */
static const double MAX_RIM_DEVIATION = 0.05;
/* The same holds for a rim whose radius is under this fraction of the mesh's size. */
static const double SMALL_HOLE = 0.03;
/* The fans may have this fraction of the mesh's own area. Half a sphere needs 0.5, and a flat sheet 1. */
static const double MAX_FILLED_AREA = 0.6;
/* Each test for a cavity reads all triangles. Further shells stay as they are. */
enum { MAX_CAVITY_TESTS = 64 };

typedef struct edge {
    int32_t uses;
    int32_t balance;      /* the uses from its lower vertex to its higher one, less those the other way */
    int32_t triangles[2]; /* the first that use it */
} edge;

typedef struct mender {
    rf_heap work;
    rf_mesh mesh;
    v3 centre;
    double size;
    rf_mending *mending;
    rf_index_map edge_numbers;
    edge *edges;
    int32_t (*edges_of)[3]; /* of each triangle: from each corner to the next */
    bool *flipped;
} mender;

/* Disjoint sets. */

static int32_t *separate_sets(int64_t count, rf_heap *heap) {
    int32_t *parents = rf_heap_take(heap, count, sizeof *parents);
    for (int32_t i = 0; parents && i < count; i++)
        parents[i] = i;
    return parents;
}

static int32_t set_of(int32_t *parents, int32_t item) {
    while (parents[item] != item)
        item = parents[item] = parents[parents[item]];
    return item;
}

static void join_sets(int32_t *parents, int32_t a, int32_t b) {
    const int32_t root = set_of(parents, a);
    parents[set_of(parents, b)] = root;
}

/* Triangles and edges. */

static uint64_t pair_key(int64_t high, int64_t low) {
    return (uint64_t)high << 32U | (uint64_t)low;
}

static int32_t edge_between(mender *m, int32_t a, int32_t b) {
    return rf_index_map_number(&m->edge_numbers, pair_key(rf_min(a, b), rf_max(a, b)));
}

static int32_t end_of_edge(const mender *m, int32_t number, bool higher) {
    return (int32_t)(m->edge_numbers.keys[number] >> (higher ? 0U : 32U) & UINT32_MAX);
}

/* 1 if a triangle runs along its edge from the lower vertex, and otherwise -1. */
static int direction_of(const mender *m, int64_t triangle, int corner) {
    const int32_t *corners = m->mesh.triangles[triangle];
    return (corners[corner] < corners[(corner + 1) % 3]) != m->flipped[triangle] ? 1 : -1;
}

static void flip(int32_t corners[3]) {
    const int32_t second = corners[1];
    corners[1] = corners[2];
    corners[2] = second;
}

/* Two triangles that face each other are the wall between two solids, and stay. */
static void drop_repeats(mender *m, rf_index_map *seen) {
    rf_mesh *mesh = &m->mesh;
    int64_t kept = 0;
    for (int64_t t = 0; t < mesh->triangle_count; t++) {
        const int32_t *corners = mesh->triangles[t];
        int lowest = corners[1] < corners[0] ? 1 : 0;
        if (corners[2] < corners[lowest])
            lowest = 2;
        const int32_t first_edge = edge_between(m, corners[lowest], corners[(lowest + 1) % 3]);
        if (rf_index_map_number(seen, pair_key(first_edge, corners[(lowest + 2) % 3])) == kept)
            memmove(mesh->triangles[kept++], corners, sizeof *mesh->triangles);
    }
    m->mending->repeated = mesh->triangle_count - kept;
    mesh->triangle_count = kept;
}

static void find_edges(mender *m) {
    for (int32_t t = 0; t < m->mesh.triangle_count; t++)
        for (int corner = 0; corner < 3; corner++) {
            const int32_t *corners = m->mesh.triangles[t];
            m->edges_of[t][corner] = edge_between(m, corners[corner], corners[(corner + 1) % 3]);
            edge *e = &m->edges[m->edges_of[t][corner]];
            if (e->uses < 2)
                e->triangles[e->uses] = t;
            e->uses++;
        }
}

static int corner_at_edge(const mender *m, int32_t triangle, int32_t edge_number) {
    int corner = 0;
    while (corner < 2 && m->edges_of[triangle][corner] != edge_number)
        corner++;
    return corner;
}

/* Walks over the triangles that edges of two uses connect, and then lets the larger area decide. */
static void orient_patch(mender *m, int32_t first, bool *seen, int32_t *queue) {
    int64_t end = 0;
    double agreeing_area = 0;
    queue[end++] = first;
    seen[first] = true;
    for (int64_t next = 0; next < end; next++) {
        const int32_t t = queue[next];
        agreeing_area += (m->flipped[t] ? -1 : 1) * v3_norm(rf_triangle_normal(&m->mesh, t));
        for (int corner = 0; corner < 3; corner++) {
            const edge *e = &m->edges[m->edges_of[t][corner]];
            const int32_t other = e->triangles[e->triangles[0] == t ? 1 : 0];
            if (e->uses != 2 || seen[other])
                continue;
            const int other_corner = corner_at_edge(m, other, m->edges_of[t][corner]);
            m->flipped[other] = direction_of(m, other, other_corner) == direction_of(m, t, corner);
            seen[other] = true;
            queue[end++] = other;
        }
    }
    for (int64_t i = 0; agreeing_area < 0 && i < end; i++)
        m->flipped[queue[i]] = !m->flipped[queue[i]];
}

static rf_status orient(mender *m, rf_error *error) {
    const int64_t count = m->mesh.triangle_count;
    bool *seen = rf_heap_take(&m->work, count, sizeof *seen);
    int32_t *queue = rf_heap_take(&m->work, count, sizeof *queue);
    if (m->work.failed)
        return RF_OUT_OF_MEMORY(error, "a mesh");
    for (int32_t t = 0; t < count; t++)
        if (!seen[t])
            orient_patch(m, t, seen, queue);
    for (int64_t t = 0; t < count; t++) {
        for (int corner = 0; corner < 3; corner++)
            m->edges[m->edges_of[t][corner]].balance += direction_of(m, t, corner);
        if (m->flipped[t])
            flip(m->mesh.triangles[t]);
    }
    for (int32_t i = 0; i < m->edge_numbers.count; i++) {
        if (m->edges[i].balance >= -1 && m->edges[i].balance <= 1)
            continue;
        const v3 at = m->mesh.vertices[end_of_edge(m, i, false)];
        return RF_REFUSE(error,
                         "the mesh has no inside and outside, as its faces cannot all be turned one way at "
                         "(%g, %g, %g); mend it there in a mesh editor",
                         at.x, at.y, at.z);
    }
    return RF_OK;
}

/* Holes. Their rims are the edges that are out of balance. */

typedef struct hole {
    int64_t edges;
    v3 centre;
    m3 scatter; /* of the rim about that */
    v3 normal;  /* of the fan, as long as its area */
} hole;

/* Returns the count of holes. `hole_of` gets the number of each rim vertex's. */
static int32_t find_holes(mender *m, int32_t *rims, int32_t *hole_of) {
    for (int32_t i = 0; i < m->edge_numbers.count; i++)
        if (m->edges[i].balance)
            join_sets(rims, end_of_edge(m, i, false), end_of_edge(m, i, true));
    memset(hole_of, -1, (size_t)m->mesh.vertex_count * sizeof *hole_of);
    int32_t count = 0;
    for (int32_t i = 0; i < m->edge_numbers.count; i++) {
        if (!m->edges[i].balance)
            continue;
        const int32_t vertex = end_of_edge(m, i, false), root = set_of(rims, vertex);
        if (hole_of[root] < 0)
            hole_of[root] = count++;
        hole_of[vertex] = hole_of[end_of_edge(m, i, true)] = hole_of[root];
    }
    return count;
}

/* The mended mesh has room for a vertex for each hole, and a triangle for each edge of a rim. */
static void add_fans(const mender *m, const int32_t *hole_of, hole *holes, rf_mesh *mended) {
    const int64_t first_fan = mended->triangle_count, first_centre = m->mesh.vertex_count;
    for (int32_t i = 0; i < m->edge_numbers.count; i++) {
        if (!m->edges[i].balance)
            continue;
        const bool rises = m->edges[i].balance > 0;
        int32_t *corners = mended->triangles[mended->triangle_count++];
        corners[0] = end_of_edge(m, i, rises);
        corners[1] = end_of_edge(m, i, !rises);
        corners[2] = (int32_t)first_centre + hole_of[corners[0]];
        hole *h = &holes[hole_of[corners[0]]];
        h->centre =
            v3_fma(1 / (double)++h->edges, v3_sub(m->mesh.vertices[corners[0]], h->centre), h->centre);
        mended->vertices[corners[2]] = h->centre;
    }
    for (int64_t t = first_fan; t < mended->triangle_count; t++) {
        hole *h = &holes[mended->triangles[t][2] - first_centre];
        const v3 on_rim = v3_sub(mended->vertices[mended->triangles[t][0]], h->centre);
        h->scatter = m3_add_outer(h->scatter, 1 / (double)h->edges, on_rim);
        h->normal = v3_add(h->normal, rf_triangle_normal(mended, t));
    }
}

static rf_status check_holes(const mender *m, const hole *holes, rf_error *error) {
    double filled_area = 0, own_area = 0;
    for (const hole *h = holes; h < holes + m->mending->holes; h++) {
        double scatter[3][3], variances[3], axes[3][3];
        for (int i = 0; i < 3; i++)
            v3_store(scatter[i], h->scatter.row[i]);
        rf_eigen_symmetric(3, scatter[0], variances, axes[0]);
        const double radius = sqrt(variances[1] + variances[2]);
        const bool is_flat = variances[0] <= MAX_RIM_DEVIATION * MAX_RIM_DEVIATION * radius * radius;
        if (!is_flat && radius > SMALL_HOLE * m->size)
            return RF_REFUSE(
                error,
                "the mesh has a hole %.3g mm wide around (%g, %g, %g), whose rim is not flat, so "
                "there is more than one way to close it; close it in a mesh editor",
                2 * radius, h->centre.x, h->centre.y, h->centre.z);
        filled_area += v3_norm(h->normal);
    }
    for (int64_t t = 0; t < m->mesh.triangle_count; t++)
        own_area += v3_norm(rf_triangle_normal(&m->mesh, t));
    if (filled_area > MAX_FILLED_AREA * own_area)
        return RF_REFUSE(error,
                         "the mesh is an open sheet, or its faces are not joined, so it bounds no solid; "
                         "export it as a closed surface");
    return RF_OK;
}

static rf_status close_holes(mender *m, rf_heap *heap, rf_mesh *mended, rf_error *error) {
    const rf_mesh *open = &m->mesh;
    int32_t *rims = separate_sets(open->vertex_count, &m->work);
    int32_t *hole_of = rf_heap_take(&m->work, open->vertex_count, sizeof *hole_of);
    if (m->work.failed)
        return RF_OUT_OF_MEMORY(error, "a mesh");
    m->mending->holes = find_holes(m, rims, hole_of);
    int64_t rim_edges = 0;
    for (int32_t i = 0; i < m->edge_numbers.count; i++)
        rim_edges += m->edges[i].balance != 0;
    hole *holes = rf_heap_take(&m->work, m->mending->holes, sizeof *holes);
    *mended = (rf_mesh){.vertex_count = open->vertex_count + m->mending->holes,
                        .triangle_count = open->triangle_count};
    mended->vertices = rf_heap_take(heap, mended->vertex_count, sizeof *mended->vertices);
    mended->triangles = rf_heap_take(heap, open->triangle_count + rim_edges, sizeof *mended->triangles);
    if (m->work.failed || heap->failed)
        return RF_OUT_OF_MEMORY(error, "a mesh");
    memcpy(mended->vertices, open->vertices, (size_t)open->vertex_count * sizeof *open->vertices);
    memcpy(mended->triangles, open->triangles, (size_t)open->triangle_count * sizeof *open->triangles);
    add_fans(m, hole_of, holes, mended);
    return check_holes(m, holes, error);
}

/* Shells. */

/* The winding number of the other shells about a vertex, from their solid angles (Van Oosterom and Strackee,
   1983). */
static double winding_about(const rf_mesh *mesh, int32_t *shells, int32_t shell) {
    double angle = 0;
    for (int64_t t = 0; t < mesh->triangle_count; t++) {
        if (set_of(shells, mesh->triangles[t][0]) == shell)
            continue;
        m3 to;
        for (int corner = 0; corner < 3; corner++) {
            const v3 offset = v3_sub(mesh->vertices[mesh->triangles[t][corner]], mesh->vertices[shell]);
            to.row[corner] = v3_scale(1 / v3_norm(offset), offset);
        }
        const double cosines =
            v3_dot(to.row[0], to.row[1]) + v3_dot(to.row[1], to.row[2]) + v3_dot(to.row[2], to.row[0]);
        angle += 2 * rf_atan2(m3_determinant(to), 1 + cosines);
    }
    return angle / (4 * RF_PI);
}

static rf_status turn_shells_outwards(mender *m, rf_mesh *mesh, rf_error *error) {
    int32_t *shells = separate_sets(mesh->vertex_count, &m->work);
    double *volumes = rf_heap_take(&m->work, mesh->vertex_count, sizeof *volumes);
    bool *turns = rf_heap_take(&m->work, mesh->vertex_count, sizeof *turns);
    if (m->work.failed)
        return RF_OUT_OF_MEMORY(error, "a mesh");
    for (int64_t t = 0; t < mesh->triangle_count; t++)
        for (int corner = 1; corner < 3; corner++)
            join_sets(shells, mesh->triangles[t][0], mesh->triangles[t][corner]);
    int32_t largest = 0;
    for (int64_t t = 0; t < mesh->triangle_count; t++)
        volumes[set_of(shells, mesh->triangles[t][0])] += rf_triangle_volume(mesh, t, m->centre);
    for (int32_t shell = 0; shell < mesh->vertex_count; shell++)
        if (fabs(volumes[shell]) > fabs(volumes[largest]))
            largest = shell;
    const double thinnest = WELD_DISTANCE * m->size;
    if (!(fabs(volumes[largest]) > thinnest * thinnest * m->size))
        return RF_REFUSE(error, "the mesh is flat, so it bounds no solid");

    /* A shell that is turned against the largest is a cavity if it lies inside the others. */
    const bool is_inside_out = volumes[largest] < 0;
    for (int32_t shell = 0, tests = 0; shell < mesh->vertex_count; shell++) {
        turns[shell] = is_inside_out;
        if (volumes[shell] * volumes[largest] < 0 && tests++ < MAX_CAVITY_TESTS &&
            fabs(winding_about(mesh, shells, shell)) < 0.5)
            turns[shell] = !is_inside_out;
    }
    for (int64_t t = 0; t < mesh->triangle_count; t++) {
        const bool turn = turns[set_of(shells, mesh->triangles[t][0])];
        if (turn)
            flip(mesh->triangles[t]);
        if (t < m->mesh.triangle_count && turn != m->flipped[t])
            m->mending->flipped++;
    }
    return RF_OK;
}

static rf_status mend(mender *m, const rf_mesh *mesh, rf_heap *heap, rf_mesh *mended, rf_error *error) {
    const rf_box box = rf_mesh_box(mesh);
    m->centre = rf_box_centre(box);
    m->size = v3_norm(v3_sub(box.high, box.low));
    if (!mesh->triangle_count || !(m->size > 0))
        return RF_REFUSE(error, "the mesh has no triangles with an area");
    m->mesh = rf_mesh_cluster(mesh, WELD_DISTANCE * m->size, &m->work, &m->work);
    const int64_t count = m->mesh.triangle_count;
    rf_index_map seen = rf_index_map_create(count, &m->work);
    m->edge_numbers = rf_index_map_create(3 * count, &m->work);
    m->edges = rf_heap_take(&m->work, 3 * count, sizeof *m->edges);
    m->edges_of = rf_heap_take(&m->work, count, sizeof *m->edges_of);
    m->flipped = rf_heap_take(&m->work, count, sizeof *m->flipped);
    if (m->work.failed)
        return RF_OUT_OF_MEMORY(error, "a mesh");
    drop_repeats(m, &seen);
    find_edges(m);
    RF_TRY(orient(m, error));
    RF_TRY(close_holes(m, heap, mended, error));
    return turn_shells_outwards(m, mended, error);
}

rf_status rf_mesh_mend(const rf_mesh *mesh, rf_heap *heap, rf_mesh *mended, rf_mending *mending,
                       rf_error *error) {
    *mending = (rf_mending){0};
    mender m = {.mending = mending};
    const rf_status status = mend(&m, mesh, heap, mended, error);
    rf_heap_free(&m.work);
    return status;
}
