#pragma once

#include "posta/kernels/layout.hpp"

namespace posta::detail {

/// Copies between two strided regions. The layout's operands are the input, then the output.
template <class T>
struct Copy {
  const T* input;
  T* output;
  Layout<2> layout;
};

/// Writes `rows` of `width`, in which each row of `part` starts at `before` and the rest is `value`. An
/// addend, of the output's shape, may be null.
template <class T>
struct Pad {
  const T* part;
  const T* addend;
  T* output;
  Index rows;
  Index width;
  Index before;
  Index length;
  T value;
};

/// A table of shape [outer, extent, inner], and `count` positions along its middle axis.
/// A position outside the table is a ShapeError.
struct Selection {
  const Index* indices;
  Index count;
  Index outer;
  Index extent;
  Index inner;
};

/// picked[o, i, :] = table[o, indices[i], :]
template <class T>
struct Gather {
  Selection selection;
  const T* table;
  T* picked;
};

/// table[o, indices[i], :] += picked[o, i, :], in order of i.
template <class T>
struct ScatterAdd {
  Selection selection;
  const T* picked;
  T* table;
};

}  // namespace posta::detail
