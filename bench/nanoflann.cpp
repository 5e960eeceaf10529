// nanoflann's K nearest neighbours within a radius, as a library for bench/points.py. Building the tree is
// included.
#include <nanoflann.hpp>

#include <cstdint>

namespace {
struct cloud {
    const float *points;
    size_t count;
    size_t kdtree_get_point_count() const { return count; }
    float kdtree_get_pt(size_t point, size_t axis) const { return points[3 * point + axis]; }
    template <class box> bool kdtree_get_bbox(box &) const { return false; }
};
} // namespace

extern "C" void nearest(const float *queries, const float *points, int64_t count, int64_t k, float radius,
                        float *squared, uint32_t *index) {
    const cloud all{points, static_cast<size_t>(count)};
    const nanoflann::KDTreeSingleIndexAdaptor<nanoflann::L2_Simple_Adaptor<float, cloud>, cloud, 3> tree(
        3, all, nanoflann::KDTreeSingleIndexAdaptorParams(16));
    for (int64_t i = 0; i < count; i++) {
        nanoflann::KNNResultSet<float, uint32_t> found(static_cast<size_t>(k));
        found.init(index + i * k, squared + i * k);
        squared[i * k + k - 1] = radius * radius; // it looks no further than its worst
        tree.findNeighbors(found, queries + 3 * i, nanoflann::SearchParams());
    }
}
