// Means and variances in one pass.

//! rough_reciprocal: __fdividef
// One instruction, and good to the last bit or so.
template <class T> $function T rough_reciprocal(T x) { return sizeof(T) == 4 ? T(__fdividef(1.0f, x)) : 1 / x; }

//! welford_merge: fma rough_reciprocal
// Welford's method, as Chan generalised it: joins the mean and the squares around it of two sets of numbers.
// `error` is what rounding has left out of `mean`. Without it, data far from zero would lose their variance.
template <class T> $function void welford_merge(T* mean, T* error, T* squares, T* count,
                                                 T other_mean, T other_error, T other_squares, T other_count) {
  const T total = *count + other_count, weight = rough_reciprocal(total > 1 ? total : T(1));
  const T share = *count == 0 ? T(1) : other_count * weight;
  const T gap = other_mean - *mean, error_gap = other_error - *error, delta = gap + error_gap;
  const T moved = fma(gap, share, *mean);
  const bool finite = gap - gap == 0;  // if not, a weighted sum keeps an infinite mean
  // In this order, an empty set adds zero even where delta squared would overflow.
  *squares += fma(delta * share * *count, delta, other_squares);
  *error = finite ? fma(error_gap, share, *error) + fma(gap, share, *mean - moved) : T(0);
  *mean = finite ? moved : *mean * (*count * weight) + other_mean * share;
  *count = total;
}

//! welford_add: welford_merge
// Takes in one number. Its squares are 0, or NaN if it is not finite.
template <class T> $function void welford_add(T* mean, T* error, T* squares, T* count, T x) {
  welford_merge(mean, error, squares, count, x, T(0), x - x, T(1));
}
