#include "tests/fuzz/any_field.h"

#include <string>
#include <vector>

namespace eddy::fuzz {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// Valid UTF-8, without which the message would not parse.
std::string RandomText(Dice& dice) {
  constexpr std::string_view kPieces[] = {"a", "0", "x", "%",       "\"",  "\\",  "\n",
                                          " ", "é", "?", {"\0", 1}, "F32", "BOOL"};
  std::string text;
  while (!dice.OneIn(3)) text += dice.Pick(kPieces);
  return text;
}

const FieldDescriptor* PickField(const Message& message, Dice& dice) {
  std::vector<const FieldDescriptor*> present;
  message.GetReflection()->ListFields(message, &present);
  if (!present.empty() && !dice.OneIn(5)) return dice.Pick(present);
  return message.GetDescriptor()->field(dice.Below(message.GetDescriptor()->field_count()));
}

}  // namespace

void MutateAnyField(Message& message, Dice& dice) {
  const google::protobuf::Reflection& fields = *message.GetReflection();
  const FieldDescriptor* field = PickField(message, dice);
  const bool is_list = field->is_repeated();
  const int length = is_list ? fields.FieldSize(message, field) : 0, index = dice.Below(length);
  if (dice.OneIn(12)) {
    if (length == 0) return fields.ClearField(&message, field);
    fields.SwapElements(&message, field, index, length - 1);
    return fields.RemoveLast(&message, field);
  }
  const bool adds = is_list && (length == 0 || dice.OneIn(8));
  const auto put = [&](auto set, auto add, auto replace, const auto& value) {
    if (!is_list) return (fields.*set)(&message, field, value);
    return adds ? (fields.*add)(&message, field, value) : (fields.*replace)(&message, field, index, value);
  };
  using R = google::protobuf::Reflection;
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return put(&R::SetInt32, &R::AddInt32, &R::SetRepeatedInt32, static_cast<int32_t>(dice.Integer()));
    case FieldDescriptor::CPPTYPE_UINT32:
      return put(&R::SetUInt32, &R::AddUInt32, &R::SetRepeatedUInt32, static_cast<uint32_t>(dice.Integer()));
    case FieldDescriptor::CPPTYPE_INT64:
      return put(&R::SetInt64, &R::AddInt64, &R::SetRepeatedInt64, dice.Integer());
    case FieldDescriptor::CPPTYPE_UINT64:
      return put(&R::SetUInt64, &R::AddUInt64, &R::SetRepeatedUInt64, static_cast<uint64_t>(dice.Integer()));
    case FieldDescriptor::CPPTYPE_FLOAT:
      return put(&R::SetFloat, &R::AddFloat, &R::SetRepeatedFloat, static_cast<float>(dice.Float()));
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return put(&R::SetDouble, &R::AddDouble, &R::SetRepeatedDouble,
                 dice.OneIn(2) ? dice.Float() : static_cast<double>(dice.Integer()));
    case FieldDescriptor::CPPTYPE_BOOL:
      return put(&R::SetBool, &R::AddBool, &R::SetRepeatedBool, dice.OneIn(2));
    case FieldDescriptor::CPPTYPE_ENUM:
      return put(&R::SetEnumValue, &R::AddEnumValue, &R::SetRepeatedEnumValue, dice.Below(12) - 1);
    case FieldDescriptor::CPPTYPE_STRING:
      return put(static_cast<void (R::*)(Message*, const FieldDescriptor*, std::string) const>(&R::SetString),
                 &R::AddString, &R::SetRepeatedString, RandomText(dice));
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return MutateAnyField(!is_list ? *fields.MutableMessage(&message, field)
                            : adds   ? *fields.AddMessage(&message, field)
                                     : *fields.MutableRepeatedMessage(&message, field, index),
                            dice);
  }
}

}  // namespace eddy::fuzz
