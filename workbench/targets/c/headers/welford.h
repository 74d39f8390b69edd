// Means and variances in one pass.

//! rough_reciprocal: fast_reciprocal
template <class T> $function T rough_reciprocal(T x) { return sizeof(T) == 4 ? T(fast_reciprocal(x)) : 1 / x; }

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

//! welford_add: fma is_finite rough_reciprocal
// The same for one more number, in half the instructions.
template <class T> $function void welford_add(T* mean, T* error, T* squares, T* count, T x) {
  const T share = rough_reciprocal(*count + 1), rest = *count * share;
  const T gap = x - *mean, delta = gap - *error, moved = fma(delta, share, *mean);
  *squares = fma(delta * rest, delta, fma(x, T(0), *squares));  // NaN once a number is not finite
  *error = is_finite(gap) ? *error + fma(delta, share, *mean - moved) : T(0);
  *mean = is_finite(gap) ? moved : fma(x, share, *mean * rest);
  *count += 1;
}
