// RMSNorm over the last axis, and its gradient, on the vector unit. docs/codelets.md calls them from PyTorch.

using namespace ipusim::tile;
using namespace ipusim::tile::unit;

struct RmsNorm {
  Span<const float> x;
  Whole<float> weight;
  Span<float> y;
  float epsilon;

  void compute(Worker worker) const {
    const auto in = as_rows(x, weight.size).part(worker);
    const auto out = as_rows(y, weight.size).part(worker);
    constexpr uint32_t most_rows = 64;
    float memory[most_rows];
    for (uint32_t first = 0; first < in.rows; first += most_rows) {
      const Span<float> roots{memory, in.rows - first < most_rows ? in.rows - first : most_rows};
      const auto rows = in.rows_from(first, roots.size);
      const auto results = out.rows_from(first, roots.size);
      map<fmul>(results, rows, rows);
      reduce_rows<fadd>(roots, results);
      for (float& root : roots) root = 1 / sqrtf(root / weight.size + epsilon);
      map<fmul>(results, rows, as_column(roots));
      map<fmul>(results, results, weight);
    }
  }
};
IPUSIM_VERTEX(RmsNorm)

/// Gives the gradient of x, and each element's term of the weight's gradient.
struct RmsNormGradient {
  Span<const float> x;
  Whole<float> weight;
  Span<const float> of_y;
  Span<float> of_x, terms;
  float epsilon;

  void compute(Worker worker) const {
    const uint32_t width = weight.size, rows = x.size / width;
    for (uint32_t row = worker.first(rows); row < worker.end(rows); ++row) {
      const Span<const float> in{&x[row * width], width}, given{&of_y[row * width], width};
      const Span<float> result{&of_x[row * width], width}, term{&terms[row * width], width};
      map<fmul>(term, in, in);
      const float scale = 1 / sqrtf(reduce<fadd>(term) / width + epsilon);
      map<fmul>(term, in, given);
      map<fmul>(term, term, scale);
      map<fmul>(result, term, weight);
      const float along = reduce<fadd>(result) / width;
      map<fmul>(result, given, weight);
      map<fmadd>(result, in, -along * scale, result);
      map<fmul>(result, result, scale);
    }
  }
};
IPUSIM_VERTEX(RmsNormGradient)
