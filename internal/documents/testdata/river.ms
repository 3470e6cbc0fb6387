.ds CH
.nr LL 3.3i
.nr PD 1v
.LP
They show any visitor a view of the river, and they are proud of the first café below the weir.
If the water is high, any boat is removed from the lower basin.
.LP
The bridge was finished in 1774, after an extraordinarily uncharacteristic disagreement.
.bp
.LP
The second page is about the canal.
