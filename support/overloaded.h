// support/overloaded.h: exhaustive visits of closed sets.
#pragma once

#include <boost/variant2/variant.hpp>

namespace vartrack {

template <class... Alternatives> using Variant = boost::variant2::variant<Alternatives...>;
using boost::variant2::get_if;

template <class... Arms> struct Overloaded : Arms... { using Arms::operator()...; };
template <class... Arms> Overloaded(Arms...) -> Overloaded<Arms...>;

template <class V, class... Arms> decltype(auto) match(V &&variant, Arms... arms) {
  return boost::variant2::visit(Overloaded{arms...}, static_cast<V &&>(variant));
}

} // namespace vartrack
