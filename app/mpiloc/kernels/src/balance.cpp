// A maximum flow from divisible items to the bins that may take them (Dinic's method, from a greedy start).
#include <numeric>
#include <vector>

#include "bytes.hpp"

namespace {

template <typename T>
std::vector<T> copy_of(nb::handle buffer) {
    Borrowed borrowed(buffer);
    return {borrowed.as<T>().begin(), borrowed.as<T>().end()};
}

// Item i has the edges first_edge[i] to first_edge[i + 1], and edge e leads to bin_of[e].
class Balancer {
public:
    Balancer(nb::handle weights, nb::handle first_edge, nb::handle bin_of, int32_t bins)
        : left_(copy_of<int64_t>(weights)),
          first_edge_(copy_of<int32_t>(first_edge)),
          bin_of_(copy_of<int32_t>(bin_of)),
          item_of_(bin_of_.size()),
          first_inward_(bins + 1),
          inward_(bin_of_.size()),
          flow_(bin_of_.size()),
          load_(bins) {
        for (int32_t bin : bin_of_) ++first_inward_.at(bin + 1);
        std::partial_sum(first_inward_.begin(), first_inward_.end(), first_inward_.begin());
        std::vector<int32_t> next = first_inward_;
        for (size_t item = 0; item < left_.size(); ++item) {
            for (int32_t edge = first_edge_[item]; edge < first_edge_[item + 1]; ++edge) {
                item_of_[edge] = item;
                inward_[next[bin_of_[edge]]++] = edge;
            }
        }
    }

    // Adds all the flow that fits. No capacity may be below the last call's.
    void fill(nb::handle capacities) {
        capacity_ = copy_of<int64_t>(capacities);
        nb::gil_scoped_release unlocked;
        place_whole_items();
        while (find_levels()) {
            next_edge_ = first_edge_;
            next_inward_ = first_inward_;
            for (size_t item = 0; item < left_.size(); ++item) {
                if (left_[item]) left_[item] -= push_from_item(item, left_[item]);
            }
        }
    }

    // The bins that what is left over could reach, were there room: the full side of the minimum cut.
    nb::list bottleneck() const {
        nb::list bins;
        for (size_t bin = 0; bin < load_.size(); ++bin) {
            if (bin_level_[bin] >= 0) bins.append(bin);
        }
        return bins;
    }

    Memory loads() const { return to_python(load_); }
    Memory flows() const { return to_python(flow_); }

private:
    static Memory to_python(const std::vector<int64_t>& numbers) {
        Output<int64_t> copy;
        if (!numbers.empty()) copy.append(numbers.data(), numbers.size());
        return copy.release();
    }

    int64_t room(int32_t bin) const { return capacity_[bin] - load_[bin]; }

    // Most items end up here, uncut.
    void place_whole_items() {
        for (size_t item = 0; item < left_.size(); ++item) {
            int32_t best = -1;
            double best_share = 2;
            for (int32_t edge = first_edge_[item]; left_[item] && edge < first_edge_[item + 1]; ++edge) {
                int32_t bin = bin_of_[edge];
                if (room(bin) < left_[item]) continue;
                double share = static_cast<double>(load_[bin]) / capacity_[bin];
                if (share < best_share) best = edge, best_share = share;
            }
            if (best < 0) continue;
            flow_[best] += left_[item];
            load_[bin_of_[best]] += std::exchange(left_[item], 0);
        }
    }

    // A breadth-first search from the items that are not placed yet. True if it reaches a bin with room.
    bool find_levels() {
        item_level_.assign(left_.size(), -1);
        bin_level_.assign(load_.size(), -1);
        std::vector<int32_t> items, bins;
        for (size_t item = 0; item < left_.size(); ++item) {
            if (left_[item]) items.push_back(item), item_level_[item] = 0;
        }
        bool found = false;
        for (int32_t level = 0; !items.empty(); ++level) {
            bins.clear();
            for (int32_t item : items) {
                for (int32_t edge = first_edge_[item]; edge < first_edge_[item + 1]; ++edge) {
                    int32_t bin = bin_of_[edge];
                    if (bin_level_[bin] < 0) bin_level_[bin] = level, bins.push_back(bin), found |= room(bin) > 0;
                }
            }
            items.clear();
            for (int32_t bin : bins) {
                for (int32_t at = first_inward_[bin]; at < first_inward_[bin + 1]; ++at) {
                    int32_t edge = inward_[at], item = item_of_[edge];
                    if (flow_[edge] && item_level_[item] < 0) item_level_[item] = level + 1, items.push_back(item);
                }
            }
        }
        return found;
    }

    int64_t push_from_item(int32_t item, int64_t amount) {
        int64_t pushed = 0;
        for (int32_t& edge = next_edge_[item]; edge < first_edge_[item + 1]; ++edge) {
            if (bin_level_[bin_of_[edge]] != item_level_[item]) continue;
            int64_t taken = push_into_bin(bin_of_[edge], amount - pushed);
            flow_[edge] += taken;
            if ((pushed += taken) == amount) break;
        }
        return pushed;
    }

    // The bin takes what it has room for, and makes room for the rest by passing its own items on.
    int64_t push_into_bin(int32_t bin, int64_t amount) {
        int64_t pushed = std::min(amount, room(bin));
        load_[bin] += pushed;
        for (int32_t& at = next_inward_[bin]; pushed < amount && at < first_inward_[bin + 1]; ++at) {
            int32_t edge = inward_[at], item = item_of_[edge];
            if (!flow_[edge] || item_level_[item] != bin_level_[bin] + 1) continue;
            int64_t moved = push_from_item(item, std::min(amount - pushed, flow_[edge]));
            flow_[edge] -= moved;
            if ((pushed += moved) == amount) break;
        }
        return pushed;
    }

    std::vector<int64_t> left_;
    std::vector<int32_t> first_edge_, bin_of_, item_of_, first_inward_, inward_;
    std::vector<int64_t> flow_, load_, capacity_;
    std::vector<int32_t> item_level_, bin_level_, next_edge_, next_inward_;
};

}  // namespace

void bind_balance(nb::module_& module) {
    nb::class_<Balancer>(module, "Balancer")
        .def(nb::init<nb::handle, nb::handle, nb::handle, int32_t>())
        .def("fill", &Balancer::fill)
        .def("bottleneck", &Balancer::bottleneck)
        .def("loads", &Balancer::loads)
        .def("flows", &Balancer::flows);
}
