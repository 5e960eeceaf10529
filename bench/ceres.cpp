// Solves a BAL or g2o (SE3) file with Ceres on one thread: ceres FILE SOLVER TOLERANCE. Prints the loss, the
// iterations and the solver's seconds.
#include <ceres/ceres.h>
#include <ceres/rotation.h>

#include <cstdio>
#include <fstream>
#include <map>

namespace {

using Matrix6 = Eigen::Matrix<double, 6, 6>;

struct Observation {
    double u, v;

    template <typename T> bool operator()(const T *camera, const T *point, T *residual) const {
        T seen[3];
        ceres::AngleAxisRotatePoint(camera, point, seen);
        const T depth = -(seen[2] + camera[5]), x = (seen[0] + camera[3]) / depth,
                y = (seen[1] + camera[4]) / depth;
        const T square = x * x + y * y, scale = camera[6] * (1.0 + square * (camera[7] + square * camera[8]));
        residual[0] = scale * x - u;
        residual[1] = scale * y - v;
        return true;
    }
};

struct Edge {
    Eigen::Vector3d t;
    Eigen::Quaterniond q;
    Matrix6 root;

    template <typename T> bool operator()(const T *a, const T *b, T *residual) const {
        using Vector = Eigen::Matrix<T, 3, 1>;
        const Eigen::Quaternion<T> back = q.conjugate().cast<T>(),
                                   from = Eigen::Quaternion<T>(a + 3).conjugate(),
                                   turn = back * from * Eigen::Quaternion<T>(b + 3);
        Eigen::Matrix<T, 6, 1> error;
        error << back * (from * (Vector(b) - Vector(a)) - t.cast<T>()),
            turn.vec() * (turn.w() < 0.0 ? -1.0 : 1.0);
        Eigen::Map<Eigen::Matrix<T, 6, 1>>{residual} = root * error;
        return true;
    }
};

void read_bal(std::istream &in, std::vector<double> &numbers, ceres::Problem &problem,
              ceres::Solver::Options &options) {
    long cameras, points, observations;
    in >> cameras >> points >> observations;
    numbers.resize(9 * cameras + 3 * points);
    options.linear_solver_ordering = std::make_shared<ceres::ParameterBlockOrdering>();
    for (long i = 0, c, p; i < observations; i++) {
        auto *seen = new Observation;
        in >> c >> p >> seen->u >> seen->v;
        double *camera = &numbers[9 * c], *point = &numbers[9 * cameras + 3 * p];
        problem.AddResidualBlock(new ceres::AutoDiffCostFunction<Observation, 2, 9, 3>(seen), nullptr, camera,
                                 point);
        options.linear_solver_ordering->AddElementToGroup(point, 0);
        options.linear_solver_ordering->AddElementToGroup(camera, 1);
    }
    for (double &x : numbers)
        in >> x;
}

void read_g2o(std::istream &in, std::map<long, std::array<double, 7>> &poses, ceres::Problem &problem) {
    auto *rigid = new ceres::ProductManifold<ceres::EuclideanManifold<3>, ceres::EigenQuaternionManifold>;
    long from, to;
    for (std::string tag; in >> tag >> from;) {
        if (tag == "VERTEX_SE3:QUAT") {
            for (double &x : poses[from])
                in >> x;
            Eigen::Map<Eigen::Vector4d>(&poses[from][3]).normalize();
            problem.AddParameterBlock(poses[from].data(), 7, rigid);
            continue;
        }
        auto *edge = new Edge;
        in >> to >> edge->t.x() >> edge->t.y() >> edge->t.z() >> edge->q.x() >> edge->q.y() >> edge->q.z() >>
            edge->q.w();
        edge->q.normalize();
        Matrix6 information;
        for (int r = 0; r < 6; r++)
            for (int c = r; c < 6; c++)
                in >> information(r, c), information(c, r) = information(r, c);
        edge->root = information.llt().matrixU();
        problem.AddResidualBlock(new ceres::AutoDiffCostFunction<Edge, 6, 7, 7>(edge), nullptr,
                                 poses[from].data(), poses[to].data());
    }
    problem.SetParameterBlockConstant(poses.begin()->second.data());
}

} // namespace

int main(int count, char **words) {
    ceres::Solver::Options options;
    if (count != 4 || !ceres::StringToLinearSolverType(words[2], &options.linear_solver_type))
        return 2;
    options.function_tolerance = std::stod(words[3]);
    options.max_num_iterations = 500;
    options.preconditioner_type = ceres::SCHUR_JACOBI;
    std::ifstream in(words[1]);
    std::vector<double> numbers;
    std::map<long, std::array<double, 7>> poses;
    ceres::Problem problem;
    if (in.peek() == 'V')
        read_g2o(in, poses, problem);
    else
        read_bal(in, numbers, problem, options);
    ceres::Solver::Summary summary;
    ceres::Solve(options, &problem, &summary);
    std::printf("%.12g %zu %.6f\n", summary.final_cost, summary.iterations.size() - 1,
                summary.total_time_in_seconds);
}
