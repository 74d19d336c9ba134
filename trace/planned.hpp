// The loader model's values as records.
#pragma once

#include <functional>

#include "loader/prediction.hpp"
#include "trace/records.hpp"

namespace torchguard::trace {

Passed passed_record(const loader::Candidate& candidate);

// `id_of` is 0 for an object that is not loaded yet.
std::vector<Planned> planned_records(const loader::Prediction& prediction,
                                     const std::function<ObjectId(const loader::ObjectPtr&)>& id_of);

// Sets the members that come from the object's headers.
void describe_object(const loader::ElfInfo& elf, Object& record);
loader::ElfInfo elf_info_of(const Object& record);

LoaderFacts loader_facts(const std::string& path, const loader::Platform& platform,
                         const std::string& library_path);

}  // namespace torchguard::trace
