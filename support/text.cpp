#include "support/text.h"

// Debian ships no static fmt, and header-only use would compile this in every file.
#include <fmt/format-inl.h>

namespace fmt::detail {

#if FMT_VERSION < 110200
template void vformat_to(buffer<char> &, string_view,
#if FMT_VERSION < 100000
                         basic_format_args<format_context>,
#else
                         typename vformat_args<>::type,
#endif
                         locale_ref);
#endif

template char decimal_point_impl(locale_ref);
template thousands_sep_result<char> thousands_sep_impl(locale_ref);

} // namespace fmt::detail
