// Moving bits about.

//! bit_cast
template <class To, class From> $function To bit_cast(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}
//! wrap_index
// Python's i % n. An index in range, or a negative one, needs no division.
$function long long wrap_index(long long i, long long n) {
  if (i < -n || i >= n) i %= n;
  return i < 0 ? i + n : i;
}
