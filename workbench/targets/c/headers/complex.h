// Complex numbers. The sign of a zero picks the side of a branch cut; infinities and NaN follow C's Annex G.

//! Complex
template <class T> struct Complex {
  T real, imag;
  $function Complex operator-() const { return {-real, -imag}; }
  $function Complex operator+(Complex w) const { return {real + w.real, imag + w.imag}; }
  $function Complex operator-(Complex w) const { return {real - w.real, imag - w.imag}; }
  $function Complex operator*(Complex w) const {
    return {real * w.real - imag * w.imag, real * w.imag + imag * w.real};
  }
  // A test of both parts has no branch, which would keep a loop from being vectorised.
  $function bool operator==(Complex w) const { return (real == w.real) & (imag == w.imag); }
  $function bool operator!=(Complex w) const { return (real != w.real) | (imag != w.imag); }
};

//! scalar_sin: sin
// For code that branches. A CPU has versions of its own, since its usual ones are quick only in vectors.
template <class T> $function T scalar_sin(T x) { return sin(x); }
//! scalar_cos: cos
template <class T> $function T scalar_cos(T x) { return cos(x); }
//! make_complex: Complex
template <class T> $function Complex<T> make_complex(T real, T imag) { return {real, imag}; }
//! real_part: Complex
template <class T> $function T real_part(Complex<T> z) { return z.real; }
//! imag_part: Complex
template <class T> $function T imag_part(Complex<T> z) { return z.imag; }
//! complex_cast: Complex
template <class To, class T> $function Complex<To> complex_cast(Complex<T> z) { return {(To)z.real, (To)z.imag}; }
//! is_nonzero: Complex
template <class T> $function bool is_nonzero(Complex<T> z) { return (z.real != 0) | (z.imag != 0); }
//! complex_is_infinite: Complex is_infinite
template <class T> $function bool complex_is_infinite(Complex<T> z) {
  return is_infinite(z.real) | is_infinite(z.imag);
}
//! complex_is_finite: Complex is_finite
template <class T> $function bool complex_is_finite(Complex<T> z) { return is_finite(z.real) & is_finite(z.imag); }
//! conjugate: Complex
template <class T> $function Complex<T> conjugate(Complex<T> z) { return {z.real, -z.imag}; }
//! swap_parts: Complex
// A mirror in the diagonal. It turns sinh, tanh and their inverses into sin, tan and theirs, and back.
template <class T> $function Complex<T> swap_parts(Complex<T> z) { return {z.imag, z.real}; }
//! times_real: Complex
template <class T> $function Complex<T> times_real(Complex<T> z, T x) { return {z.real * x, z.imag * x}; }
//! complex_absolute: Complex hypot
template <class T> $function T complex_absolute(Complex<T> z) { return hypot(z.real, z.imag); }
//! complex_rint: Complex rint
template <class T> $function Complex<T> complex_rint(Complex<T> z) { return {rint(z.real), rint(z.imag)}; }
//! complex_less: Complex is_nan
// NumPy orders by the real part, and then by the imaginary one. A NaN in either has no order.
template <class T> $function bool complex_less(Complex<T> z, Complex<T> w) {
  return z.real == w.real ? z.imag < w.imag : z.real < w.real && !is_nan(z.imag) && !is_nan(w.imag);
}
//! complex_less_equal: Complex complex_less
template <class T> $function bool complex_less_equal(Complex<T> z, Complex<T> w) {
  return z == w || complex_less(z, w);
}
//! complex_greater: Complex complex_less
template <class T> $function bool complex_greater(Complex<T> z, Complex<T> w) { return complex_less(w, z); }
//! complex_greater_equal: Complex complex_less_equal
template <class T> $function bool complex_greater_equal(Complex<T> z, Complex<T> w) {
  return complex_less_equal(w, z);
}
//! complex_maximum: Complex complex_less_equal is_nan
template <class T> $function Complex<T> complex_maximum(Complex<T> z, Complex<T> w) {
  return is_nan(z) || complex_less_equal(w, z) ? z : w;
}
//! complex_minimum: Complex complex_less_equal is_nan
template <class T> $function Complex<T> complex_minimum(Complex<T> z, Complex<T> w) {
  return is_nan(z) || complex_less_equal(z, w) ? z : w;
}
//! complex_maximum_skipping_nan: Complex complex_less_equal is_nan
template <class T> $function Complex<T> complex_maximum_skipping_nan(Complex<T> z, Complex<T> w) {
  return is_nan(w) || complex_less_equal(w, z) ? z : w;
}
//! complex_minimum_skipping_nan: Complex complex_less_equal is_nan
template <class T> $function Complex<T> complex_minimum_skipping_nan(Complex<T> z, Complex<T> w) {
  return is_nan(w) || complex_less_equal(z, w) ? z : w;
}

//! complex_divide: Complex fabs infinity is_nonzero times_real
// Smith's method: dividing through by the larger part of w avoids |w|^2, which overflows early.
template <class T> $function Complex<T> complex_divide(Complex<T> z, Complex<T> w) {
  if (!is_nonzero(w)) return times_real(z, infinity<T>());
  if (fabs(w.real) >= fabs(w.imag)) {
    const T slope = w.imag / w.real;
    return times_real<T>({z.real + z.imag * slope, z.imag - z.real * slope}, 1 / (w.real + w.imag * slope));
  }
  const T slope = w.real / w.imag;
  return times_real<T>({z.real * slope + z.imag, z.imag * slope - z.real}, 1 / (w.real * slope + w.imag));
}

//! complex_reciprocal: Complex fabs
template <class T> $function Complex<T> complex_reciprocal(Complex<T> z) {
  const bool is_flat = fabs(z.real) >= fabs(z.imag);
  const T larger = is_flat ? z.real : z.imag, smaller = is_flat ? z.imag : z.real;
  const T slope = smaller / larger, size = larger + smaller * slope;
  return {(is_flat ? 1 : slope) / size, -(is_flat ? slope : 1) / size};
}
//! complex_sign: Complex complex_absolute copysign is_infinite not_a_number
// z / |z|
template <class T> $function Complex<T> complex_sign(Complex<T> z) {
  const T size = complex_absolute(z);
  if (size == 0) return {0, 0};
  if (!is_infinite(size)) return {z.real / size, z.imag / size};
  if (!is_infinite(z.real)) return {0, copysign((T)1, z.imag)};
  if (!is_infinite(z.imag)) return {copysign((T)1, z.real), 0};
  return {not_a_number<T>(), not_a_number<T>()};
}

//! complex_sqrt: Complex copysign fabs hypot infinity is_infinite is_nonzero sqrt
template <class T> $function Complex<T> complex_sqrt(Complex<T> z) {
  const T x = z.real, y = z.imag;
  if (is_infinite(y)) return {infinity<T>(), y};
  if (!is_nonzero(z)) return {0, y};
  // Scaling by a power of four is exact, and keeps the sum clear of overflow and of subnormal numbers.
  const T root_of_scale = fabs(x) > 1 || fabs(y) > 1 ? (T)0.5 : (T)0x1p27, scale = root_of_scale * root_of_scale;
  const T larger = sqrt((fabs(x * scale) + hypot(x * scale, y * scale)) / 2) / root_of_scale;
  const T smaller = fabs(y) / (2 * larger);
  return {x < 0 ? smaller : larger, copysign(x < 0 ? larger : smaller, y)};
}

//! log_of_size: Complex complex_absolute fabs fmax fmin log log1p times_real
// log|z|, also where |z| itself would overflow, be subnormal or round to 1.
template <class T> $function T log_of_size(Complex<T> z) {
  const T size = complex_absolute(z);
  if (size > (T)0.75 && size < (T)1.5) {
    const T larger = fmax(fabs(z.real), fabs(z.imag)), smaller = fmin(fabs(z.real), fabs(z.imag));
    return log1p((larger - 1) * (larger + 1) + smaller * smaller) / 2;
  }
  const T scale = size > (T)1e30 ? (T)0.5 : size < (T)1e-30 ? (T)0x1p54 : 1;
  return scale == 1 ? log(size) : log(complex_absolute(times_real(z, scale))) - log(scale);
}

//! complex_log: Complex atan2 log_of_size
template <class T> $function Complex<T> complex_log(Complex<T> z) { return {log_of_size(z), atan2(z.imag, z.real)}; }
//! complex_log2: Complex complex_log times_real
template <class T> $function Complex<T> complex_log2(Complex<T> z) {
  return times_real(complex_log(z), (T)1.4426950408889634);
}
//! complex_log10: Complex complex_log times_real
template <class T> $function Complex<T> complex_log10(Complex<T> z) {
  return times_real(complex_log(z), (T)0.4342944819032518);
}
//! complex_log1p: Complex atan2 hypot log
// NumPy's is no more accurate near 0 than this.
template <class T> $function Complex<T> complex_log1p(Complex<T> z) {
  return {log(hypot(z.real + 1, z.imag)), atan2(z.imag, z.real + 1)};
}
//! times_huge_exp: Complex exp
// z * exp(x) * weight, which can be finite where exp(x) is not.
template <class T> $function Complex<T> times_huge_exp(Complex<T> z, T x, T weight) {
  const T root = exp(x / 4);
  return {z.real * root * root * root * (root * weight), z.imag * root * root * root * (root * weight)};
}
//! complex_exp: Complex copysign exp is_finite is_infinite not_a_number scalar_cos scalar_sin times_huge_exp times_real
template <class T> $function Complex<T> complex_exp(Complex<T> z) {
  const T x = z.real, y = z.imag, size = exp(x);
  if (y == 0) return {size, y};
  if (is_infinite(x) && !is_finite(y)) return {size, x < 0 ? copysign((T)0, y) : not_a_number<T>()};
  const Complex<T> direction = {scalar_cos(y), scalar_sin(y)};
  return is_infinite(size) ? times_huge_exp(direction, x, (T)1) : times_real(direction, size);
}
//! complex_exp2: Complex complex_exp times_real
template <class T> $function Complex<T> complex_exp2(Complex<T> z) {
  return complex_exp(times_real(z, (T)0.6931471805599453));
}
//! complex_expm1: Complex cos exp expm1 scalar_cos scalar_sin sin square
// cos(y) - 1 is -2 sin(y / 2)^2, which does not cancel.
template <class T> $function Complex<T> complex_expm1(Complex<T> z) {
  const T x = z.real, y = z.imag;
  return {expm1(x) * scalar_cos(y) - 2 * square(scalar_sin(y / 2)), exp(x) * scalar_sin(y)};
}
//! direction_of: Complex complex_is_infinite copysign is_infinite is_nan
// For a product that came out as NaN + NaN i: an infinity becomes 1, and what lies beside it 0.
template <class T> $function Complex<T> direction_of(Complex<T> z) {
  const bool is_endless = complex_is_infinite(z);
  return {is_endless || is_nan(z.real) ? copysign((T)is_infinite(z.real), z.real) : z.real,
          is_endless || is_nan(z.imag) ? copysign((T)is_infinite(z.imag), z.imag) : z.imag};
}

//! complex_power: Complex complex_divide complex_exp complex_is_infinite complex_log direction_of fabs infinity is_nan is_nonzero not_a_number times_real trunc
template <class T> $function Complex<T> complex_power(Complex<T> z, Complex<T> w) {
  if (!is_nonzero(w)) return {1, 0};
  if (!is_nonzero(z)) return w.real > 0 ? Complex<T>{0, 0} : Complex<T>{not_a_number<T>(), not_a_number<T>()};
  if (w.imag == 0 && fabs(w.real) < 100 && w.real == trunc(w.real)) {  // products keep (1j) ** 2 exactly -1
    if (w.real == 1) return z;
    if (w.real == 2) return z * z;
    if (w.real == 3) return z * (z * z);
    Complex<T> product = {1, 0};
    for (int n = (int)fabs(w.real); n > 0; n /= 2, z = z * z) {
      if (n % 2) product = product * z;
    }
    return w.real < 0 ? complex_divide<T>({1, 0}, product) : product;
  }
  const Complex<T> logarithm = complex_log(z), exponent = w * logarithm;
  const bool is_lost = is_nan(exponent.real) && is_nan(exponent.imag);
  if (is_lost && (complex_is_infinite(w) || complex_is_infinite(logarithm))) {
    return complex_exp(times_real(direction_of(w) * direction_of(logarithm), infinity<T>()));
  }
  return complex_exp(exponent);
}

//! complex_sinh: Complex copysign cosh fabs is_finite is_infinite not_a_number scalar_cos scalar_sin sinh times_huge_exp
template <class T> $function Complex<T> complex_sinh(Complex<T> z) {
  const T x = z.real, y = z.imag;
  if (y == 0) return {sinh(x), y};
  if (!is_finite(y) && (x == 0 || is_infinite(x))) return {x == 0 ? x : fabs(x), not_a_number<T>()};
  if (fabs(x) > 80) return times_huge_exp<T>({copysign((T)1, x) * scalar_cos(y), scalar_sin(y)}, fabs(x), 0.5);
  return {sinh(x) * scalar_cos(y), cosh(x) * scalar_sin(y)};
}
//! complex_cosh: Complex copysign cosh fabs is_finite is_infinite not_a_number scalar_cos scalar_sin sinh times_huge_exp
template <class T> $function Complex<T> complex_cosh(Complex<T> z) {
  const T x = z.real, y = z.imag;
  if (y == 0) return {cosh(x), copysign((T)1, x) * y};
  if (!is_finite(y) && x == 0) return {not_a_number<T>(), 0};
  if (!is_finite(y) && is_infinite(x)) return {fabs(x), not_a_number<T>()};
  if (fabs(x) > 80) return times_huge_exp<T>({scalar_cos(y), copysign((T)1, x) * scalar_sin(y)}, fabs(x), 0.5);
  return {cosh(x) * scalar_cos(y), sinh(x) * scalar_sin(y)};
}
//! complex_tanh: Complex copysign cosh exp fabs is_finite is_infinite not_a_number scalar_cos scalar_sin sinh square tanh
template <class T> $function Complex<T> complex_tanh(Complex<T> z) {
  const T x = z.real, y = z.imag;
  if (y == 0) return {tanh(x), y};
  if (!is_finite(y) && is_infinite(x)) return {copysign((T)1, x), copysign((T)0, y)};
  if (!is_finite(y)) return {x == 0 ? x : not_a_number<T>(), not_a_number<T>()};
  if (fabs(x) > 20) return {copysign((T)1, x), 4 * scalar_sin(y) * scalar_cos(y) * exp(-2 * fabs(x))};
  const T divisor = square(sinh(x)) + square(scalar_cos(y));
  return {sinh(x) * cosh(x) / divisor, scalar_sin(y) * scalar_cos(y) / divisor};
}
//! complex_sin: Complex complex_sinh swap_parts
template <class T> $function Complex<T> complex_sin(Complex<T> z) { return swap_parts(complex_sinh(swap_parts(z))); }
//! complex_cos: Complex complex_cosh
template <class T> $function Complex<T> complex_cos(Complex<T> z) { return complex_cosh<T>({-z.imag, z.real}); }
//! complex_tan: Complex complex_tanh swap_parts
template <class T> $function Complex<T> complex_tan(Complex<T> z) { return swap_parts(complex_tanh(swap_parts(z))); }
//! is_far_out: Complex fabs
// Out here, 1 + z is z in any float, and squares are about to overflow.
template <class T> $function bool is_far_out(Complex<T> z) { return fabs(z.real) > (T)1e17 || fabs(z.imag) > (T)1e17; }
//! complex_asin: Complex asinh atan2 complex_sqrt conjugate copysign fabs is_far_out log_of_size
// Kahan's formula: the roots of 1 - z and 1 + z put the cuts in the right place, and nothing cancels.
template <class T> $function Complex<T> complex_asin(Complex<T> z) {
  const T x = z.real, y = z.imag;
  if (x == 0) return {x, asinh(y)};
  if (is_far_out(z)) return {atan2(x, fabs(y)), copysign(log_of_size(z) + (T)0.6931471805599453, y)};
  const Complex<T> a = complex_sqrt<T>({1 - x, -y}), b = complex_sqrt<T>({1 + x, y});
  return {atan2(x, (a * b).real), asinh((conjugate(a) * b).imag)};
}
//! complex_acos: Complex asinh atan2 complex_sqrt conjugate copysign fabs is_far_out log_of_size
template <class T> $function Complex<T> complex_acos(Complex<T> z) {
  const T x = z.real, y = z.imag;
  if (x == 0) return {(T)1.5707963267948966, -asinh(y)};
  if (is_far_out(z)) return {atan2(fabs(y), x), -copysign(log_of_size(z) + (T)0.6931471805599453, y)};
  const Complex<T> a = complex_sqrt<T>({1 - x, -y}), b = complex_sqrt<T>({1 + x, y});
  return {2 * atan2(a.real, b.real), asinh((conjugate(b) * a).imag)};
}
//! complex_asinh: Complex complex_asin swap_parts
template <class T> $function Complex<T> complex_asinh(Complex<T> z) { return swap_parts(complex_asin(swap_parts(z))); }
//! complex_acosh: Complex complex_acos copysign fabs
template <class T> $function Complex<T> complex_acosh(Complex<T> z) {
  const Complex<T> turned = complex_acos(z);
  return {fabs(turned.imag), copysign(turned.real, z.imag)};
}

//! complex_atanh: Complex atan atan2 copysign fabs hypot is_far_out is_infinite is_nan log log1p not_a_number square
// log((1 + z) / (1 - z)) / 2, part by part.
template <class T> $function Complex<T> complex_atanh(Complex<T> z) {
  const T x = fabs(z.real), y = z.imag;
  if (x == 0) return {z.real, atan(y)};
  if (is_far_out(z)) {
    const T half_size = hypot(x / 2, y / 2), real = is_infinite(half_size) ? 0 : x / half_size / half_size / 4;
    return {copysign(real, z.real), is_nan(y) || is_nan(real) ? not_a_number<T>() : copysign((T)1.5707963267948966, y)};
  }
  const bool is_at_pole = x == 1 && fabs(y) < 1;  // where y * y may underflow
  const T real = is_at_pole ? (log(hypot((T)2, y)) - log(fabs(y))) / 2 : log1p(4 * x / (square(1 - x) + y * y)) / 4;
  return {copysign(real, z.real), atan2(2 * y, (1 - x) * (1 + x) - y * y) / 2};
}

//! complex_atan: Complex complex_atanh swap_parts
template <class T> $function Complex<T> complex_atan(Complex<T> z) { return swap_parts(complex_atanh(swap_parts(z))); }
